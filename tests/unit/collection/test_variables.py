"""Variables as people type them and as surveys send them."""

import threading

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput
from ansible_collections.lifeboat.k8s.plugins.plugin_utils.module_docs import documented_options
from ansible_collections.lifeboat.k8s.plugins.plugin_utils.progress import progress_file
from ansible_collections.lifeboat.k8s.plugins.plugin_utils.variables import options_from, unused_selection

ACCEPTED = documented_options("pv_rebind")


def options(**variables):
    return options_from(variables, ACCEPTED, lambda value: value)


def test_survey_text_becomes_typed_options():
    assert options(
        lifeboat_namespaces=" shop\r\n",
        lifeboat_claims=" \r\n",
        lifeboat_all="",
        lifeboat_selector=None,
        lifeboat_allow_downtime=" Yes ",
        lifeboat_snapshot="No",
        lifeboat_timeout=" 60\r\n",
        lifeboat_reclaim_policy="retain",
        lifeboat_connection={"host": " api:6443 ", "validate_certs": ""},
        lifeboat_crds="for.another.playbook",
        lifeguard_all="someone else's variable",
    ) == {
        "namespaces": "shop",
        "allow_downtime": True,
        "snapshot": False,
        "timeout": 60,
        "reclaim_policy": "Retain",
        "host": "api:6443",
    }


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("lifeboat_namespace", "shop", "Did you mean lifeboat_namespaces"),
        ("lifeboat_allow-downtime", "yes", "Did you mean lifeboat_allow_downtime"),
        ("lifebaot_expect_cluster", "prod", "Did you mean lifeboat_expect_cluster"),
        ("LIFEBOAT_ALL", "yes", "Did you mean lifeboat_all"),
        ("lifeboat_timeout", "5m", "lifeboat_timeout is '5m'. It must be a whole number"),
        ("lifeboat_timeout", True, "It must be a whole number"),
        ("lifeboat_snapshot", "nope", "lifeboat_snapshot is 'nope'. It must be yes, no"),
        ("lifeboat_snapshot", ["no"], "It must be yes, no"),
        ("lifeboat_reclaim_policy", "Delete", "must be one of Retain, original"),
        ("lifeboat_connection", "host", "must be a dictionary"),
    ],
)
def test_a_mistake_is_refused_by_the_variables_name(name, value, message):
    with pytest.raises(BadInput, match=message):
        options(**{name: value})


def test_a_selection_that_would_be_ignored_is_noticed():
    variables = {"lifeboat_selector": "app=db", "lifeboat_claims": " ", "lifeboat_namespaces": "shop"}
    assert unused_selection(variables, {"namespaces"}, lambda value: value) == ["lifeboat_selector"]


def test_progress_is_shown_while_the_module_runs_and_silence_is_broken():
    lines, shown = [], threading.Semaphore(0)
    with progress_file(lambda line: (lines.append(line), shown.release()), most_silence=0) as path:
        assert shown.acquire(timeout=60)
        with open(path, "a") as file:
            file.write("Waiting for \x1b[2Jpods\n")
    assert lines[0].startswith("Still working (")
    assert "Waiting for [2Jpods" in lines
