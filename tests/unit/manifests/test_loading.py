"""Reading manifests as people save them, and refusing what cannot be read."""

import json
import os

import pytest
import yaml

from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput
from ansible_collections.lifeboat.k8s.plugins.module_utils._manifests import sources
from ansible_collections.lifeboat.k8s.plugins.module_utils._manifests.documents import documents_in
from lab import binaries
from lab.environment import ROOT

OBJECTS = [
    {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "café"}, "data": {"script": "one\ntwo\n"}},
    {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "second"}},
]
FIRST = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: café\ndata:\n  script: |\n    one\n    two\n"
SECOND = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: second\n"
CLEAN = f"{FIRST}---\n{SECOND}"
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)
OVERLAY = ROOT / "examples/database/overlays/demo"


def read(content, name="app.yaml"):
    return [found.manifest for found in documents_in(content.encode() if isinstance(content, str) else content, name)]


def names(*paths):
    return [found.manifest["metadata"]["name"] for found in sources.load(sources.locate(paths))]


SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": "\ufeff" + CLEAN,
    "joined files with boms": f"\ufeff{FIRST}\ufeff---\n{SECOND}",
    "powershell redirect": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "empty documents": f"---\n# Source: chart/empty.yaml\n---\n{FIRST}---\n---\n{{}}\n---\n{SECOND}...\n---\n",
    "list": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": OBJECTS}),
    "typed list": json.dumps(
        {"apiVersion": "v1", "kind": "ConfigMapList", "items": [OBJECTS[0], {"metadata": {"name": "second"}}]}
    ),
    "json with tabs": json.dumps({"apiVersion": "v1", "kind": "List", "items": OBJECTS}, indent="\t"),
    "json from powershell": json.dumps(OBJECTS, ensure_ascii=False).encode("utf-16"),
    "json stream": "\n".join(map(json.dumps, OBJECTS)),
    "json array": json.dumps(OBJECTS),
    "json between dashes": "\n---\n".join(map(json.dumps, OBJECTS)),
}


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_same_objects(form):
    assert read(SAVED[form]) == OBJECTS


def test_scalars_mean_what_they_mean_to_kubectl():
    text = "{day: 2024-01-02, time: 12:30, mode: 0644, new: 0o644, size: 1e3, sign: =, flag: y, 80: off, v: 1.2.3}"
    expected = {"day": "2024-01-02", "time": "12:30", "mode": 420, "new": 420, "size": 1000, "sign": "="}
    assert read(f"{SECOND}data: {text}")[0]["data"] == expected | {"flag": True, "80": False, "v": "1.2.3"}


def test_anchors_and_merges_work():
    (found,) = read(f"{SECOND}  labels: &common {{app: db}}\ndata:\n  <<: *common\n  more: x\n")
    assert found["data"] == {"app": "db", "more": "x"}


def test_an_export_loses_what_tied_it_to_its_old_life():
    metadata = {"name": "data", "uid": "1", "resourceVersion": "2", "finalizers": ["kubernetes.io/pv-protection"]}
    metadata["annotations"] = {"pv.kubernetes.io/bind-completed": "yes", "team": "shop"}
    metadata["ownerReferences"] = [{"uid": "gone"}]
    spec = {"claimRef": {"namespace": "shop", "name": "data", "uid": "3", "resourceVersion": "4"}}
    export = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec, "status": {}}
    (found,) = read(json.dumps(export))
    assert found["metadata"] == {"name": "data", "annotations": {"team": "shop"}}
    assert found["spec"] == {"claimRef": {"namespace": "shop", "name": "data"}}
    assert "status" not in found


REFUSED = {
    "invalid": (f"{FIRST}---\nkind: [\napiVersion: v1\nb: c\n", r"app.yaml, line 12: this is not valid YAML"),
    "tab": ("metadata:\n\tname: x\n", r"app.yaml, line 2: this is not valid YAML.*not tabs"),
    "fence": (f"```yaml\n{CLEAN}```\n", "line 1: .*Markdown fence"),
    "no-break space after a key": (SECOND.replace("kind: ", "kind:\u00a0"), "no-break space"),
    "no-break spaces as indentation": (SECOND + "\u00a0\u00a0namespace: shop\n", "line 5: .*no-break space"),
    "misspelt namespace": (SECOND + "  namespce: shop\n", "Did you mean namespace"),
    "chart": ("metadata:\n  name: {{ .Values.name }}\n", r"line 2: .*helm template"),
    "no separator": (FIRST + SECOND, r"line 9: apiVersion appears twice"),
    "values file": (f"{FIRST}---\nreplicas: 3\n", r"line 10: .* has no apiVersion"),
    "text": ("hello\n", r"line 1: .* has no apiVersion"),
    "generated name": ("apiVersion: v1\nkind: Pod\nmetadata: {generateName: x}\n", "has no metadata.name"),
    "number as name": (SECOND.replace("second", "12"), "must be text.*quotes"),
    "path as name": (SECOND.replace("second", "../secrets/x"), "cannot be the name"),
    "path as version": (SECOND.replace("v1", "v1/../x"), "is not an apiVersion"),
    "bare volume": (SECOND.replace("ConfigMap", "PersistentVolume"), "no valid spec"),
    "windows-1252": (CLEAN.encode("cp1252"), "line 4: this is not UTF-8"),
    "utf-16 without a mark": (CLEAN.encode("utf-16-le"), "line 1: this is not UTF-8 .*Save it as UTF-8"),
    "binary": (b"\x00\x01", "control character"),
    "python tag": ("a: !!python/name:os.getcwd\n", "line 1: this is not valid YAML"),
    "alias bomb": (BOMB, "aliases expand to more than"),
    "circular alias": ("a: &a [*a]\n", r"alias \*a"),
    "deep": ("a: " + "[" * 100_000, "more than 100 levels|nesting depth"),
    "deep json": ("[" * 500 + "]" * 500, "more than 100 levels"),
    "deep by aliases": ("a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200)), "100 levels"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_content_is_refused_with_its_place(case):
    content, message = REFUSED[case]
    with pytest.raises(BadInput, match=message):
        read(content)


def test_bad_json_is_called_json():
    with pytest.raises(BadInput, match=r"app.json, line 3: this is not valid JSON"):
        read('{\n"kind": "Pod"\n"a": 1}', "app.json")


def test_paths_start_where_the_user_did_and_may_hold_spaces_and_commas(tmp_path, monkeypatch):
    (tmp_path / "my app/templates").mkdir(parents=True)
    (tmp_path / "my app/templates/a, b.YML").write_text(FIRST)
    (tmp_path / "my app/README.md").write_text("# not a manifest")
    (tmp_path / "my app/.draft.yaml").write_text("[")
    (tmp_path / "other file").write_text(SECOND)
    monkeypatch.setenv(sources.START_FOLDER_VARIABLE, str(tmp_path))
    assert names("my app, other file\r\n") == ["café", "second"]
    assert names("my app/templates/a, b.YML", '"other file"', "./other file") == ["café", "second"]
    with pytest.raises(BadInput, match=r"there is no .*/my ap\. Did you mean my app"):
        names("my ap")


def test_a_path_never_falls_back_to_the_collections_own_playbooks(tmp_path, monkeypatch):
    monkeypatch.setenv(sources.START_FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.chdir(ROOT / "playbooks")
    with pytest.raises(BadInput, match="there is no"):
        names("../examples/operator")


@pytest.mark.parametrize("program", ["kustomize", "kubectl"])
def test_either_program_renders_an_overlay(program, tmp_path, monkeypatch):
    (tmp_path / program).symlink_to(binaries.locate(None) / program)
    monkeypatch.setenv("PATH", str(tmp_path))
    rendered = names(OVERLAY)
    assert {"db", "demo-db-0", "demo-db-2"} <= set(rendered)
    assert names(OVERLAY / "kustomization.yaml") == rendered


def test_kustomize_folders_that_cannot_be_rendered_are_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BadInput, match="neither kustomize nor kubectl"):
        names(OVERLAY)
    with pytest.raises(BadInput, match=r"holds kustomize folders: .*base, .*demo"):
        names(ROOT / "examples/database")
    monkeypatch.setenv("PATH", str(binaries.locate(None)))
    (tmp_path / "kustomization.yaml").write_text("resources: [a.yaml]\n")
    with pytest.raises(BadInput, match=r"cannot render .*a\.yaml"):
        names(tmp_path)
    for content, message in ((BOMB, "aliases expand"), ("a: b\n c: d\n", r"a.yaml, line 2"), ("# none\n", "gives no")):
        (tmp_path / "a.yaml").write_text(content)
        with pytest.raises(BadInput, match=message):
            names(tmp_path)


def test_what_is_too_large_empty_or_no_file_is_refused(tmp_path):
    with pytest.raises(BadInput, match="gives no Kubernetes object"):
        names(tmp_path)
    with (tmp_path / "huge.yaml").open("wb") as file:
        file.truncate(2**34)
    (tmp_path / "many.json").write_text(json.dumps([OBJECTS[1]] * 5001))
    os.mkfifo(tmp_path / "pipe")
    for name, message in (("huge.yaml", "32 MiB"), ("many.json", "5000 objects"), ("pipe", "not a regular file")):
        with pytest.raises(BadInput, match=message):
            names(tmp_path / name)
    with pytest.raises(BadInput, match="is a URL"):
        names("https://example.com/install.yaml")
