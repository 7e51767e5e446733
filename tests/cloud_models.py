"""Hold a simulator's traffic to the API models that the vendors' SDKs ship."""

import functools
import json
import re
import sys
from datetime import datetime
from xml.etree import ElementTree

from lab.clouds.aws.wire import service_model


def misfits(cloud):
    """Whatever in the logged requests, and in the replies that succeeded, the cloud's model does not allow."""
    check = {"aws": _aws, "gcp": _gcp, "azure": _azure}[cloud.name]
    asked = (request for request in cloud.requests if request.operation != "token")
    return [f"{request.action}: {problem}" for request in asked for problem in check(request, _reply(request))]


def _reply(request):
    return request.reply if request.status in (200, 202) else b""


def _aws(request, reply):
    from botocore.validate import ParamValidator

    if request.action == "GetCallerIdentity":
        return
    operation = service_model().operation_model(request.action)
    params = {name: value for name, value in request.params.items() if name not in ("Region", "DiskName")}
    if (report := ParamValidator().validate(params, operation.input_shape)).has_errors():
        yield report.generate_report()
    else:
        yield from _aws_choices(params, operation.input_shape)
    if reply and operation.output_shape:
        yield from _aws_element(ElementTree.fromstring(reply), operation.output_shape)


def _aws_choices(value, shape):
    """botocore's own validator lets any text pass for an enumeration."""
    if shape.type_name == "structure":
        for name, item in value.items():
            yield from _aws_choices(item, shape.members[name])
    elif shape.type_name == "list":
        for item in value:
            yield from _aws_choices(item, shape.member)
    elif getattr(shape, "enum", None) and value not in shape.enum:
        yield f"{value!r} is no {shape.name}"


def _aws_element(element, shape):
    forms = {"integer": r"\d+", "long": r"\d+", "boolean": "true|false", "timestamp": r"\d{4}-\d\d-\d\dT[\d:.]+Z"}
    if shape.type_name == "structure":
        members = {member.serialization.get("name", name): member for name, member in shape.members.items()}
        for child in element:
            if (tag := child.tag.rpartition("}")[2]) in members:
                yield from _aws_element(child, members[tag])
            elif tag != "requestId":
                yield f"{shape.name} has no {tag}"
    elif shape.type_name == "list":
        for child in element:
            yield from _aws_element(child, shape.member)
    elif not re.fullmatch(forms.get(shape.type_name, "(?s).*"), element.text or ""):
        yield f"{element.text!r} is no {shape.type_name}"
    else:
        yield from _aws_choices(element.text, shape)


def _gcp(request, reply):
    from google.cloud import compute_v1

    collection, _, verb = request.action.partition(".")
    verb, kind = verb[0].upper() + verb[1:], collection[:-1].title()
    scope = {"regions": "Region", "zones": "Zone", "global": "Global"}.get(request.target.split("/")[2], "")
    scope = scope if kind == "Operation" or (kind, scope) == ("Disk", "Region") else ""
    message = getattr(compute_v1, f"{verb}{scope}{kind}{'s' if verb.endswith('List') else ''}Request")
    known = message.pb().DESCRIPTOR.fields_by_camelcase_name
    yield from (f"no parameter {name}" for name in request.params if name not in ("body", *known))
    if "body" in request.params:
        yield from _gcp_message(getattr(compute_v1, kind), request.params["body"])
    if reply:
        answer = "Operation" if request.write else kind + (verb if verb.endswith("List") else "")
        yield from _gcp_message(getattr(compute_v1, answer), json.loads(reply))


def _gcp_message(message, data):
    from google.protobuf.json_format import ParseError

    try:
        parsed = message.from_json(json.dumps(data), ignore_unknown_fields=False)
    except ParseError as error:
        yield str(error)
        return
    # The SDK holds these as text, and has the enumerations beside them.
    for field, name in (("status", "Status"), ("access_mode", "AccessMode")):
        if hasattr(message, name) and (value := getattr(parsed, field)) not in ("", 0):
            choices = getattr(message, name)
            if not isinstance(value, choices) and value not in choices.__members__:
                yield f"{value!r} is no {name}"


def _azure(request, reply):
    from azure.mgmt.compute import models

    if request.operation == "get_operation" or hasattr(models.Disk, "_attribute_map"):
        return  # Polling is not in the models, and an SDK of that kind predates the simulated API version.
    model = "Disk" if "/disks/" in request.action else "Snapshot"
    if "body" in request.params:
        yield from azure_misfits(request.params["body"], model)
    if reply:
        body = json.loads(reply)
        for resource in body["value"] if request.operation.startswith("list") else [body]:
            yield from azure_misfits(resource, model)


@functools.cache
def _azure_fields(model_name):
    """By REST name: the annotation, as text."""
    model = getattr(sys.modules["azure.mgmt.compute.models"], model_name)
    model.__new__(model)
    annotations = {
        name: text for base in reversed(model.__mro__) for name, text in vars(base).get("__annotations__", {}).items()
    }
    return {field._rest_name: str(annotations[name]) for name, field in model._attr_to_rest_field.items()}


def azure_misfits(data, model_name, *, values=True):
    """Without `values`, only the names are checked, as for a schema."""
    from azure.mgmt.compute import models

    for name, value in data.items():
        annotation = _azure_fields(model_name).get(name)
        named = re.search(r"_models\.(\w+)", annotation or "")
        if annotation is None:
            yield f"{model_name} has no {name}"
        elif isinstance(value, dict) and named:
            yield from azure_misfits(value, named[1], values=values)
        elif values and named and value not in [choice.value for choice in getattr(models, named[1])]:
            yield f"{value!r} is no {named[1]}"
        elif values and "datetime" in annotation:
            datetime.fromisoformat(value)
        elif values and not named and not re.search(rf"(?i)\b{type(value).__name__}\b", annotation):
            yield f"{model_name}.{name} is {annotation}, not {value!r}"
