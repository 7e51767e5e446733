from pathlib import Path

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput
from ansible_collections.lifeboat.k8s.plugins.plugin_utils.report.destination import report_path, write_whole


@pytest.mark.parametrize("value", [None, "", " \n"])
def test_an_empty_answer_means_no_file(value):
    assert report_path(value, {}) is None


def test_a_path_is_taken_as_people_type_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert report_path(" ~/My report.HTML\n", {}) == tmp_path / "My report.HTML"


def test_hosts_cannot_share_a_file_or_leave_the_folder(tmp_path):
    hosts = ["a/../b", "a_.._b", "arn:aws:eks:cluster/prod"]
    paths = {report_path(tmp_path / "r.md", {"ansible_play_hosts_all": hosts, "inventory_hostname": h}) for h in hosts}
    assert len(paths) == 3
    assert {(path.parent, path.suffix) for path in paths} == {(tmp_path, ".md")}


@pytest.mark.parametrize(
    ("name", "cause"), [("r.txt", "must end in"), ("r", "must end in"), ("no/r.md", "not exist"), ("d.md", "a folder")]
)
def test_an_unusable_path_is_refused(tmp_path, name, cause):
    (tmp_path / "d.md").mkdir()
    with pytest.raises(BadInput, match=cause):
        report_path(tmp_path / name, {})


def test_a_file_keeps_its_mode_and_its_links(tmp_path):
    (real := tmp_path / "real.md").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link.md").symlink_to(real)
    write_whole(link, "new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_a_failed_write_leaves_the_old_file_alone(tmp_path, monkeypatch):
    def disk_full(*_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "r.md").write_text("old")
    monkeypatch.setattr(Path, "replace", disk_full)
    with pytest.raises(BadInput, match="No space left"):
        write_whole(path, "new")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("r.md", "old")]
