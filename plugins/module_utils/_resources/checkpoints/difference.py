"""How a namespace differs from a checkpoint. What the cluster itself writes into an object does not count."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..._engine.labels import MANAGED_BY
from ..._kube.kinds import JOB, POD, PVC
from ..._kube.objects import Obj, annotations_of, dig, is_terminating, labels_of
from ..._kube.tokens import without_token
from ..._text import listed
from ..disks.providers import is_scaffold
from ..workloads.ended import has_ended, why_not_to_start
from ..workloads.ephemeral import is_ephemeral
from .manifests import RECREATED_FROM
from .model import Checkpoint, Saved

# The beginnings of the labels and annotations in which controllers and this collection keep their own state.
_STATE = (
    "lifeboat.k8s/",
    "autoscaling.alpha.kubernetes.io/",
    "batch.kubernetes.io/job-tracking",
    "cloud.google.com/neg-status",
    "cni.projectcalico.org/",
    "control-plane.alpha.kubernetes.io/",
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "endpoints.kubernetes.io/",
    "field.cattle.io/publicEndpoints",
    "k8s.ovn.org/",
    "k8s.v1.cni.cncf.io/network",
    "kubernetes.io/legacy-token-",
    "pv.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/",
)
_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")


@dataclass(frozen=True)
class Match:
    """A saved object, and the live one of its name."""

    saved: Saved
    live: Saved
    # Each way in which they differ, in words. Only numbers and images are quoted, so no password is.
    differences: list[str]


@dataclass
class Difference:
    added: list[Saved] = field(default_factory=list)
    deleted: list[Saved] = field(default_factory=list)
    matches: list[Match] = field(default_factory=list)

    @classmethod
    def between(cls, checkpoint: Checkpoint, saved: Iterable[Saved], live: Iterable[Saved]) -> Difference:
        wanted = {each.key: each for each in saved if _is_of_the_application(each)}
        scaled = _autoscaled(wanted.values())
        found = cls()
        for each in filter(_is_of_the_application, live):
            if earlier := wanted.pop(each.key, None):
                fewest = scaled.get((each.kind.name, each.ref.name))
                is_scaled = fewest is not None and min(_replicas(earlier), _replicas(each)) >= fewest
                found.matches.append(Match(earlier, each, _differences(earlier, each, is_scaled=is_scaled)))
            elif not may_lack(checkpoint.missing, each):
                found.added.append(each)
        found.deleted = list(wanted.values())
        return found

    @property
    def changed(self) -> list[Match]:
        return [match for match in self.matches if match.differences]

    def in_words(self) -> list[str]:
        said = [f"{each.ref} was added" for each in self.added]
        said += [f"{each.ref} was deleted" for each in self.deleted]
        return said + [f"{match.saved.ref} differs in {listed(match.differences)}" for match in self.changed]


def may_lack(missing: dict[str, str], obj: Saved) -> bool:
    """Tell whether a reading of the namespace that has these gaps may have left this object out."""
    names = (obj.kind.resource, f"{obj.kind.name} {obj.ref.name}", f"Objects of {obj.kind.api_version}")
    return any(name in missing for name in names)


def comparable(obj: Saved) -> Obj:
    """Return what a user has written of the object."""
    manifest = without_token(obj.manifest)
    content = {key: value for key, value in manifest.items() if key not in _NOT_CONTENT}
    if obj.kind == PVC:
        content["spec"] = {key: value for key, value in content["spec"].items() if key != "volumeName"}
    marks = {"labels": _without_state(labels_of(manifest)), "annotations": _without_state(annotations_of(manifest))}
    return {**content, "metadata": marks}


def how_it_has_run(saved: Saved, live: Saved) -> str:
    """Say how a Job or a bare pod has run since, if so. No edit takes that back, since it is in the status."""
    if saved.kind not in (JOB, POD):
        return ""
    if has_ended(saved.kind, saved.live):
        return "" if has_ended(live.kind, live.live) or _is_suspended(live) else "that it runs again"
    is_to_wait_or_last = _is_suspended(saved) if saved.kind == JOB else not why_not_to_start(POD, saved.live)
    return "that it has ended" if is_to_wait_or_last and has_ended(live.kind, live.live) else ""


def _is_of_the_application(obj: Saved) -> bool:
    if obj.kind == PVC:
        return not (is_ephemeral(obj.live) or is_scaffold(obj.ref))
    return not (obj.kind.namespaced and MANAGED_BY.items() <= labels_of(obj.live).items())


def _autoscaled(objects: Iterable[Saved]) -> dict[tuple[str, str], int]:
    """Return, by a workload's kind and name, the fewest replicas from which its autoscaler takes over."""
    found = {}
    for each in objects:
        target = dig(each.live, "spec", "scaleTargetRef")
        if isinstance(target, dict):
            # An HPA leaves a workload at zero alone.
            needs_one = each.kind.name == "HorizontalPodAutoscaler" and dig(each.live, "spec", "minReplicas") != 0
            found[target.get("kind", "Deployment"), target.get("name", "")] = 1 if needs_one else 0
    return found


def _replicas(obj: Saved) -> int:
    count = dig(obj.live, "spec", "replicas")
    return count if isinstance(count, int) else 1


def _is_suspended(obj: Saved) -> bool:
    return obj.kind == JOB and bool(dig(obj.live, "spec", "suspend"))


def _without_state(marks: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in marks.items() if not key.startswith(_STATE)}


def _differences(saved: Saved, live: Saved, *, is_scaled: bool) -> list[str]:
    if is_terminating(live.live):
        return ["that it is being deleted"]
    if progress := how_it_has_run(saved, live):
        return [progress]
    if _is_untouched(saved.live, live.live):
        return []
    ignored = ["spec.replicas"] if is_scaled else []
    if _is_suspended(live) and RECREATED_FROM in annotations_of(live.live):
        ignored.append("spec.suspend")  # A Job comes back suspended, since it would start over.
    said = []
    for path, then, now in _differing_fields("", comparable(saved), comparable(live)):
        if path in ignored:
            continue
        is_plain = path.endswith(".image") or (isinstance(then, int) and isinstance(now, int))
        said.append(f"{path} ({now}, was {then})" if is_plain else path)
    return said


def _is_untouched(saved: Obj, live: Obj) -> bool:
    """Tell, without copying either, whether they are equal beyond doubt. Most objects are."""
    has_same_content = all(saved.get(key) == live.get(key) for key in {*saved, *live}.difference(_NOT_CONTENT))
    return has_same_content and labels_of(saved) == labels_of(live) and annotations_of(saved) == annotations_of(live)


def _differing_fields(path: str, then: object, now: object) -> Iterator[tuple[str, object, object]]:
    if isinstance(then, dict) and isinstance(now, dict):
        for key in sorted({*then, *now}):
            yield from _differing_fields(f"{path}.{key}" if path else key, then.get(key), now.get(key))
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from _differing_fields(f"{path}[{index}]", *pair)
    elif then != now:
        yield path, then, now
