"""What every create and apply waits for, and how fields go back to their managers."""

import copy

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.context import Context
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.recreate import until_accepted
from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import TimedOut
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.client import FIELD_MANAGER
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.errors import Conflict, Forbidden, Invalid, ServerError
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import PVC
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.objects.field_managers import give_back_fields

REF = Ref(PVC, "shop", "data")


def context(timeout=5):
    return Context(None, {}, None, None, None, timeout, print, 1)


def failing_once(error):
    errors = [error]

    def write():
        if errors:
            raise errors.pop()
        return "accepted"

    return write


@pytest.mark.parametrize(
    "error",
    [
        Forbidden("exceeded quota: claims, requested: persistentvolumeclaims=1"),
        Forbidden("status unknown for quota: claims"),
        Forbidden("error looking up service account shop/default"),
        ServerError('failed calling webhook "check.example.com"'),
        ServerError("conversion webhook for example.com/v1 failed"),
    ],
    ids=str,
)
def test_an_objection_that_may_pass_is_waited_out_and_named_if_it_stays(error):
    assert until_accepted(context(), REF, failing_once(error)) == "accepted"
    with pytest.raises(TimedOut, match=str(error)):
        until_accepted(context(timeout=-1), REF, failing_once(error))


@pytest.mark.parametrize(
    "error", [Forbidden("admission webhook denied the request"), Invalid("bad size"), Conflict("changed")], ids=str
)
def test_any_other_is_raised_at_once_unless_the_caller_expects_it(error):
    with pytest.raises(type(error)):
        until_accepted(context(), REF, failing_once(error))
    assert until_accepted(context(), REF, failing_once(error), (type(error),)) == "accepted"


def entry(manager, field, time="1", **more):
    return {"manager": manager, "operation": "Update", "time": time, "fieldsV1": {field: {}}, **more}


OURS, HELM = entry(FIELD_MANAGER, "f:spec", "2"), entry("helm", "f:spec")
HELM_LATER, SCALER = entry("helm", "f:data", "3"), entry("scaler", "f:replicas", "3")
STATUS = entry("controller", "f:status", "3", subresource="status")
PLACEHOLDER = OURS | {"fieldsV1": {"f:metadata": {"f:annotations": {"f:lifeboat.k8s/no-field": {}}}}}


@pytest.mark.parametrize(
    ("present", "former", "expected"),
    [
        pytest.param([OURS, STATUS], [HELM], [STATUS, HELM], id="created again"),
        pytest.param([entry("helm", "f:rest"), OURS], [HELM], [HELM], id="we took one of its fields"),
        pytest.param([OURS, HELM_LATER], [HELM], [HELM_LATER], id="its manager has written since"),
        pytest.param([OURS, SCALER], [HELM], [SCALER, HELM], id="another has written since"),
        pytest.param([OURS], [HELM, OURS, STATUS], [HELM], id="neither ours nor the old status comes back"),
        pytest.param([OURS], [], [PLACEHOLDER], id="no former manager"),
        pytest.param([SCALER], [HELM], [SCALER], id="someone else made it"),
    ],
)
def test_fields_go_back_to_their_managers_and_a_second_time_changes_nothing(present, former, expected):
    obj = {"metadata": {"managedFields": copy.deepcopy(present)}}
    for _ in range(2):
        give_back_fields(obj, former)
        assert obj["metadata"]["managedFields"] == expected
