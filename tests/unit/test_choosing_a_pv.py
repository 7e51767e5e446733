"""Which of the PVs that name a PVC it gets, for teardown, rebuild, a namespace's recovery and a repair alike."""

import itertools

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._claim_ref import keep_released
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import format_time, name_of
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.volumes.choice import Recorded, choose_volume

BEFORE, RECORD, AFTER = 1000, 2000, 3000
SAW_A = {"recorded": Recorded(frozenset("a"), RECORD)}
KEPT_A = {"recorded": Recorded(frozenset("a"), RECORD, is_kept=True)}
SAW_A_SOME_TIME = {"recorded": Recorded(frozenset("a"))}
PENDING = {"claim": {"metadata": {"uid": "live"}, "spec": {}}}
NAMES_B = {"claim": {"metadata": {"uid": "live"}, "spec": {"volumeName": "b"}}}


def released(name, created=BEFORE, uid="gone"):
    metadata = {"name": name, "creationTimestamp": format_time(created)}
    return {"metadata": metadata, "spec": {"claimRef": {"namespace": "shop", "name": "data", "uid": uid}}}


def reserved(name, created=BEFORE):
    return released(name, created, uid="")


def kept_released(name):
    volume = released(name)
    keep_released(volume)
    return volume


# The PVs, what else is known, and the answer. A question mark stands for a doubt about those PVs.
CASES = {
    "no PV": ([], {}, ""),
    "one Released": ([released("a")], {}, "a"),
    "two Released, of any age": ([released("a"), released("b", AFTER)], {}, "ab?"),
    "two reserved": ([reserved("a"), reserved("b")], {}, "ab?"),
    "reserved and Released": ([reserved("a"), released("b")], {}, "a"),
    "kept Released is no reservation": ([kept_released("a"), released("b")], {}, "ab?"),
    "half bound to the live PVC": ([released("a", uid="live"), released("b")], PENDING, "a"),
    "the PVC names one": ([reserved("a"), released("b")], NAMES_B | SAW_A | {"named": ["a"]}, "b"),
    "the user names one": ([reserved("a"), released("b")], SAW_A | {"named": ["b"]}, "b"),
    "the user names two": ([released("a"), released("b"), released("c")], {"named": ["a", "b"]}, "ab?"),
    "the user names another PVC's": ([released("a"), released("b")], {"named": ["z"]}, "ab?"),
    "recorded and older Released": ([released("a"), released("b")], SAW_A, "a"),
    "recorded and later Released": ([released("a"), released("b", AFTER)], SAW_A, "ab?"),
    "recorded, reserved, and later Released": ([reserved("a"), released("b", AFTER)], SAW_A, "ab?"),
    "recorded and older reserved": ([released("a"), reserved("b")], SAW_A, "ab?"),
    "recorded and later reserved": ([released("a"), reserved("b", AFTER)], SAW_A, "ab?"),
    "recorded gone, older Released": ([released("b")], SAW_A, ""),
    "recorded gone, later Released": ([released("b", AFTER)], SAW_A, "b"),
    "recorded gone, older reserved": ([reserved("b")], SAW_A, "b?"),
    "recorded gone, later reserved": ([reserved("b", AFTER), released("c")], SAW_A, "b"),
    "recorded gone, two later": ([reserved("b", AFTER), released("c", AFTER)], SAW_A, "bc?"),
    "kept gone, later Released": ([released("b", AFTER)], KEPT_A, "b?"),
    "kept gone, later reserved": ([reserved("b", AFTER)], KEPT_A, "b"),
    "undated record, Released": ([released("b", AFTER)], SAW_A_SOME_TIME, ""),
    "undated record, reserved": ([reserved("b")], SAW_A_SOME_TIME, "b"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_choice_in_any_order(case):
    volumes, known, expected = CASES[case]
    for ordered in itertools.permutations(volumes):
        choice = choose_volume(list(ordered), **{"claim": None, **known})
        assert "".join(sorted(map(name_of, choice.volumes))) + ("?" if choice.doubt else "") == expected


def test_a_doubt_gives_each_pv_with_its_age():
    doubt = choose_volume([released("a"), released("b", AFTER)], None).doubt
    assert "a (created 1970-01-01T00:16:40Z)" in doubt
    assert "b (created 1970-01-01T00:50:00Z)" in doubt
