"""A sample of the seeds that `python -m mixes` runs."""

import importlib

import pytest

from mixes.invariant import try_mixes
from mixes.mix import ENDINGS, MARKS, REWRITERS, draw
from mixes.operations import OPERATIONS

pytestmark = pytest.mark.core(order=22)

GATE = "ansible_collections.lifeboat.k8s.plugins.module_utils._engine.gate"


def violations(lab, monkeypatch, seeds):
    for name, value in lab.clouds.env.items():
        monkeypatch.setenv(name, value)
    return [outcome for outcome in try_mixes(lab, map(draw, seeds), 8) if outcome.violations]


def test_no_operation_loses_a_disk_that_it_could_have_saved(lab, monkeypatch):
    failed = violations(lab, monkeypatch, range(len(OPERATIONS)))

    assert not failed, "\n".join(map(str, failed))


def test_disks_are_lost_with_the_gate_switched_off(lab, monkeypatch):
    monkeypatch.setattr(importlib.import_module(GATE).Gate, "hazards", lambda *_arguments, **_options: [])
    seeds = [seed for seed in range(200) if draw(seed).operation == "unprotect"]

    failed = violations(lab, monkeypatch, seeds[:4])

    assert any("Retain would have saved it" in text for outcome in failed for text in outcome.violations)


def test_200_seeds_set_every_operation_against_every_adversary():
    met = {(mix.operation, adversary) for mix in map(draw, range(200)) for adversary in mix.adversaries}
    possible = {
        (name, adversary)
        for name, operation in OPERATIONS.items()
        for adversary in (*ENDINGS, *MARKS, *(() if operation.asks_for_delete else REWRITERS), "twin")
    }

    assert possible - met == set()
