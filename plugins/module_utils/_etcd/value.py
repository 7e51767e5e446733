"""Read and edit an object as the API server stores it, knowing only the few fields that matter.

A value is a magic number and an envelope, which holds the object, which holds its metadata. The protobuf package does
all decoding and encoding. It would move the fields that it does not know behind those that it does, so an edited field
is spliced back into the original bytes instead.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from .._errors import MissingLibrary
from .errors import EncryptedValue, UnreadableValue

MAGIC = b"k8s\x00"
_ENCRYPTED = b"k8s:enc:"

# Field numbers of runtime.Unknown, of every object, and of ObjectMeta.
_OBJECT = 2
_METADATA = 1
_UID = 5
_DELETION_TIMESTAMP = 9
_DELETION_GRACE_PERIOD = 10


def require_protobuf() -> None:
    _message_class(_METADATA)


def is_encrypted(value: bytes) -> bool:
    return value.startswith(_ENCRYPTED)


def uid_of(value: bytes) -> str:
    return _only(_metadata(value), _UID).decode(errors="replace")


def is_marked_deleted(value: bytes) -> bool:
    return bool(_split(_metadata(value), _DELETION_TIMESTAMP)[0])


def without_deletion_mark(value: bytes) -> bytes:
    """The value without its deletion time and grace period. Only the two enclosing lengths change besides."""
    _, metadata = _split(_metadata(value), _DELETION_TIMESTAMP)
    _, metadata = _split(metadata, _DELETION_GRACE_PERIOD, integer=True)
    envelope = _envelope(value)
    return MAGIC + _replaced(envelope, _OBJECT, _replaced(_only(envelope, _OBJECT), _METADATA, metadata))


def _envelope(value: bytes) -> bytes:
    if is_encrypted(value):
        raise EncryptedValue("its value in etcd is encrypted at rest, and only the API server has the key")
    if not value.startswith(MAGIC):
        raise UnreadableValue("its value in etcd is not in Kubernetes' protobuf format")
    return value[len(MAGIC) :]


def _metadata(value: bytes) -> bytes:
    return _only(_only(_envelope(value), _OBJECT), _METADATA)


def _only(message: bytes, number: int) -> bytes:
    found, _ = _split(message, number)
    if len(found) != 1:
        raise UnreadableValue(f"its value in etcd holds field {number} {len(found)} times instead of once")
    return bytes(found[0])


def _replaced(message: bytes, number: int, content: bytes) -> bytes:
    """The message with one field's content replaced where it stands."""
    old, others = _encoded(number, _only(message, number)), _split(message, number)[1]
    start = -1
    while (start := message.find(old, start + 1)) >= 0:
        result = message[:start] + _encoded(number, content) + message[start + len(old) :]
        # The same bytes could also occur inside another field, so each candidate is decoded again.
        with contextlib.suppress(UnreadableValue):
            if _split(result, number) == ([content], others):
                return result
    raise UnreadableValue("its value in etcd is not encoded as the API server would encode it")


def _split(message: bytes, number: int, *, integer: bool = False) -> tuple[list[Any], bytes]:
    """One field's occurrences, and the bytes of all the other fields."""
    parsed = _message_class(number, integer)()
    from google.protobuf.message import DecodeError

    try:
        parsed.ParseFromString(message)
    except DecodeError as error:
        raise UnreadableValue("its value in etcd is damaged: it does not decode as protobuf") from error
    found = list(parsed.field)
    parsed.ClearField("field")
    return found, parsed.SerializeToString()


def _encoded(number: int, content: bytes) -> bytes:
    return bytes(_message_class(number)(field=[content]).SerializeToString())


@functools.cache
def _message_class(number: int, integer: bool = False) -> Any:
    """A message type that knows a single field, and so keeps every other one as opaque bytes."""
    try:
        from google.protobuf import descriptor_pb2, descriptor_pool
        from google.protobuf.message_factory import GetMessageClass
    except ImportError as error:
        raise MissingLibrary("protobuf>=4.22", "to edit values in etcd") from error
    kinds = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name="one_field.proto", syntax="proto2")
    schema.message_type.add(name="OneField").field.add(
        name="field", number=number, label=kinds.LABEL_REPEATED, type=kinds.TYPE_INT64 if integer else kinds.TYPE_BYTES
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return GetMessageClass(pool.FindMessageTypeByName("OneField"))
