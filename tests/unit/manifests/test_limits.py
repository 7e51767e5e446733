"""Manifests past the limits are refused before they are built, and a stray file can be left out."""

import json
import subprocess
import sys

import pytest
import yaml

from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput
from ansible_collections.lifeboat.k8s.plugins.module_utils._manifests import limits, sources
from lab.environment import ROOT

LOAD_IN_300_MIB = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (300 << 20, 300 << 20))
from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput
from ansible_collections.lifeboat.k8s.plugins.module_utils._manifests.sources import load, locate
try:
    print(len(load(locate(sys.argv[1:]))), "loaded")
except BadInput as error:
    print(error)
"""


def config_map(name, keys=1):
    data = {f"key-{n}": "some value of a kind" for n in range(keys)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def listing(form, count, keys):
    """As kubectl writes it, with the kind after the items."""
    item = config_map("one", keys)
    if form == "json":
        return f'{{"apiVersion": "v1", "items": [{",".join([json.dumps(item)] * count)}], "kind": "List"}}'
    return f"apiVersion: v1\nitems:\n{yaml.safe_dump([item]) * count}kind: List\n"


def load_in_300_mib(path):
    command = [sys.executable, "-c", LOAD_IN_300_MIB, path]
    return subprocess.run(command, cwd=ROOT / "collections", capture_output=True, text=True, check=True).stdout


def names(*entries):
    return [found.manifest["metadata"]["name"] for found in sources.load(sources.locate(entries))]


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_list_of_30_mib_is_refused_within_300_mib(form, tmp_path):
    (path := tmp_path / f"all.{form}").write_text(listing(form, 6500, 140))
    assert 28 < path.stat().st_size / 2**20 < 32
    assert "pass the limit of 5000 objects" in load_in_300_mib(path)


@pytest.mark.full
def test_a_list_within_the_limits_is_read_within_300_mib(tmp_path):
    (path := tmp_path / "all.yaml").write_text(listing("yaml", 5000, 150))
    assert load_in_300_mib(path) == "5000 loaded\n"


@pytest.mark.full
@pytest.mark.parametrize("value", ["0", "[]", "{}"])
def test_millions_of_tiny_values_are_refused_within_300_mib(value, tmp_path):
    (path := tmp_path / "all.json").write_text(f'{{"data": [{f"{value}," * 10_000_000} 0]}}')
    assert "pass the limit of 2,000,000 keys and values" in load_in_300_mib(path)


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_objects_are_counted_exactly_over_all_files(form, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_OBJECTS", 6)
    (tmp_path / f"a.{form}").write_text(listing(form, 4, 1))
    (tmp_path / "b.yaml").write_text("{}\n---\n" + yaml.safe_dump(config_map("own") | {"items": [{"a": 1}, {"b": 2}]}))
    (tmp_path / "c.yaml").write_text(yaml.safe_dump([config_map("sixth")]))
    assert len(names(tmp_path)) == 6
    (tmp_path / "d.json").write_text(json.dumps(config_map("seventh")))
    with pytest.raises(BadInput, match=r"d\.json, the manifests pass the limit of 6 objects\. Split the set\.$"):
        names(tmp_path)


def test_the_items_of_a_list_may_share_anchors(tmp_path):
    first = "&a {apiVersion: v1, kind: Secret, metadata: {name: a}}"
    (tmp_path / "a.yaml").write_text(f"kind: List\nitems:\n- {first}\n- <<: [*a]\n  metadata: {{name: b}}\n")
    assert names(tmp_path) == ["a", "b"]


@pytest.mark.parametrize("stray", ["replicas: 3\n", "name: {{ .Values.name }}\n"])
def test_a_stray_file_is_left_out_as_the_refusal_says(stray, tmp_path, monkeypatch):
    monkeypatch.setenv(sources.START_FOLDER_VARIABLE, str(tmp_path))
    (tmp_path / "app/chart").mkdir(parents=True)
    (tmp_path / "app/top.yaml").write_text(json.dumps(config_map("top")))
    (tmp_path / "app/chart/inner.yaml").write_text(json.dumps(config_map("inner")))
    (tmp_path / "app/chart/values.yaml").write_text(stray)
    with pytest.raises(BadInput, match=r"values\.yaml, line 1") as refusal:
        names("app")
    advised = str(refusal.value).split("'")[-2]

    assert names("app", advised) == names("app, !app/**/values.yaml") == ["top", "inner"]
    assert names("!app/chart\napp") == names("app", "!app/*/") == ["top"]
    assert names(*map(str, sources.locate(["app,!app/chart"]))) == ["top"]  # As the journal stores them.
    with pytest.raises(BadInput, match="Did you mean chart"):
        names("app, !app/chrat")
    with pytest.raises(BadInput, match="in none of the plain folders"):
        names("app/top.yaml, !app/chart")
