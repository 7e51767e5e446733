"""Where a Secret's value must never turn up."""

import json

from lab.applications import encoded

LOUD = ["-vvvv", "--diff"]


def assert_unseen(lab, values, *runs):
    """In no ConfigMap, and in nothing that these playbook runs or module results printed or wrote."""
    texts = [json.dumps(lab.api.list("configmap"))]
    for run in runs:
        is_result = isinstance(run, dict)
        texts += [json.dumps(run)] if is_result else [run.stdout, json.dumps([run.report, run.results])]
        assert is_result or "ansible-playbook [core" in run.stdout, "The run was not verbose."
    for value in values:
        assert value
        assert not any(form in text for form in (value, encoded(value)) for text in texts)
