"""Ten demos in a row, each with its own random changes, deletions and additions."""

import pytest
from file_copies import stored
from resetting import Demo, records, reset, roll_back

from repairs import refusal


@pytest.mark.parametrize("kind", ["csi", "hostpath"])
def test_ten_demos_end_identical_and_leave_nothing(lab, space, snapshots, kind):
    snapshots.add_class()
    demo = Demo(lab, space, kind, replicas=2)

    def counts():
        disks = [path for path in lab.disks.files.folder.rglob("data") if path.is_file()]
        return len(lab.api.list("pv")), len(disks), len(stored(lab))

    start, kept = counts(), set()
    assert start[1]
    for seed in range(10):
        played = demo.play(seed)

        result = reset(lab, space, keep_data=False)

        assert result["succeeded"], (played, result["msg"])
        demo.assert_golden()
        assert counts() == start, played
        kept.add(records(lab))
    assert max(kept) <= min(kept) + 1  # A reset that sets Retain has a second record.
    assert "erased" in refusal(roll_back(lab, result))
