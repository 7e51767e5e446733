"""The EC2 query protocol: signatures, parameters and XML, by botocore's model."""

import functools
import hashlib
import hmac
import re
import uuid
from datetime import UTC, datetime
from xml.sax.saxutils import escape

from ..server import Reply

ACCOUNT = "123456789012"
ACCESS_KEY = "lab-dummy-access-key"
SECRET_KEY = "lab-dummy-aws-secret"

_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>[^/]*)/(?P<scope>\d+/(?P<region>[^/]*)/[^,]*), ?"
    r"SignedHeaders=(?P<headers>[^,]*), ?Signature=(?P<signature>\w*)"
)


def region(call):
    """One endpoint serves every region, so the signature says which is meant."""
    found = _AUTHORIZATION.match(call.headers.get("Authorization", ""))
    return found["region"] if found else ""


def is_signed(call):
    found = _AUTHORIZATION.match(call.headers.get("Authorization", ""))
    if not found or found["key"] != ACCESS_KEY:
        return False
    headers = "".join(f"{n}:{' '.join(call.headers.get(n, '').split())}\n" for n in found["headers"].split(";"))
    parts = (call.method, call.path, call.raw_query, headers, found["headers"], hashlib.sha256(call.body).hexdigest())
    digest = hashlib.sha256("\n".join(parts).encode()).hexdigest()
    signed = "\n".join(("AWS4-HMAC-SHA256", call.headers.get("X-Amz-Date", ""), found["scope"], digest))
    key = f"AWS4{SECRET_KEY}".encode()
    for part in (*found["scope"].split("/"), signed):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == found["signature"]


@functools.cache
def session():
    import botocore.session

    return botocore.session.get_session()


@functools.cache
def service_model():
    return session().get_service_model("ec2")


def parse(action, form):
    from moto.core.parse import EC2QueryParser

    parser = EC2QueryParser(service_model().operation_model(action), map_type=dict)
    return parser.parse({"method": "POST", "values": form, "headers": {}, "body": b"", "url_path": "/"})


def _xml(value, shape):
    """Unlike moto's serializer, this keeps milliseconds and fails on a field that the model lacks."""
    if shape.type_name == "structure":
        members = ((shape.members[name], name, item) for name, item in value.items())
        return "".join(_element(m.serialization.get("name", name), _xml(item, m)) for m, name, item in members)
    if shape.type_name == "list":
        name = shape.member.serialization.get("name", "member")
        return "".join(_element(name, _xml(item, shape.member)) for item in value)
    if shape.type_name == "timestamp":
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return str(value).lower() if shape.type_name == "boolean" else escape(str(value), {"\r": "&#13;"})


def _element(name, inner):
    return f"<{name}>{inner}</{name}>"


def _reply(status, document):
    body = f'<?xml version="1.0" encoding="UTF-8"?>\n{document}'
    return Reply(status, body.encode(), {"Content-Type": "text/xml;charset=UTF-8"})


def result(action, value):
    shape = service_model().operation_model(action).output_shape
    inner = _element("requestId", uuid.uuid4()) + (_xml(value, shape) if shape else _element("return", "true"))
    return _reply(200, f'<{action}Response xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">{inner}</{action}Response>')


def failure(error, sts=False):
    inner = _element("Error", _element("Code", error.code) + _element("Message", escape(error.message)))
    if sts:
        return _reply(error.status, _element("ErrorResponse", inner + _element("RequestId", uuid.uuid4())))
    return _reply(error.status, _element("Response", _element("Errors", inner) + _element("RequestID", uuid.uuid4())))


def caller_identity():
    who = {"Arn": f"arn:aws:iam::{ACCOUNT}:user/lab", "UserId": "lab", "Account": ACCOUNT}
    inner = _element("GetCallerIdentityResult", "".join(_element(name, value) for name, value in who.items()))
    return _reply(200, _element("GetCallerIdentityResponse", inner))


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC)
