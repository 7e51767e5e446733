"""The encoder here is written by hand on purpose, so that it shares nothing with the code under test."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.lifeboat.k8s.plugins.module_utils._etcd.errors import EncryptedValue, UnreadableValue
from ansible_collections.lifeboat.k8s.plugins.module_utils._etcd.value import (
    is_marked_deleted,
    uid_of,
    without_deletion_mark,
)

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def delimited(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def integer(number, value):
    return varint(number << 3) + varint(value)


MARK, GRACE, UID = delimited(9, integer(1, 1_700_000_000)), integer(10, 0), delimited(5, b"the-uid")


def other_fields(*taken):
    """Fields of every wire type, in any order; some contain what a deletion mark looks like."""
    numbers = (st.integers(1, 20) | st.integers(1, 2**29 - 1)).filter(lambda number: number not in taken)
    contents = st.binary(max_size=40) | st.sampled_from([MARK, GRACE, MARK + GRACE, bytes(90), bytes(16_300)])
    return st.lists(
        st.builds(delimited, numbers, contents)
        | st.builds(integer, numbers, st.integers(0, 2**64 - 1))
        | st.builds(lambda n, data: varint(n << 3 | 1) + data, numbers, st.binary(min_size=8, max_size=8))
        | st.builds(lambda n, data: varint(n << 3 | 5) + data, numbers, st.binary(min_size=4, max_size=4)),
        max_size=3,
    )


def stored(metadata, around=((), (), (), ())):
    before_object, before_metadata, after_metadata, after_object = (b"".join(fields) for fields in around)
    obj = before_metadata + delimited(1, b"".join(metadata)) + after_metadata
    return b"k8s\0" + before_object + delimited(2, obj) + after_object


@SEEDED
@given(
    metadata=other_fields(5, 9, 10).flatmap(lambda fields: st.permutations([*fields, UID, MARK, GRACE])),
    around=st.tuples(other_fields(2), other_fields(1), other_fields(1), other_fields(2)),
)
def test_only_the_deletion_mark_changes(metadata, around):
    marked = stored(metadata, around)
    live = stored([field for field in metadata if field not in (MARK, GRACE)], around)

    assert without_deletion_mark(marked) == live
    assert without_deletion_mark(live) == live
    assert (is_marked_deleted(marked), is_marked_deleted(live), uid_of(marked)) == (True, False, "the-uid")


def test_a_copy_of_the_metadata_inside_another_field_is_left_alone():
    decoy = ([], [delimited(7, delimited(1, UID + MARK))], [], [])
    assert without_deletion_mark(stored([UID, MARK], decoy)) == stored([UID], decoy)


def test_every_truncated_value_is_refused():
    value = stored([UID, MARK, GRACE])
    for length in range(len(value)):
        with pytest.raises(UnreadableValue):
            without_deletion_mark(value[:length])


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (b"k8s:enc:aescbc:v1:key1:\x01\x02", EncryptedValue),
        (b'{"kind": "PersistentVolume"}', UnreadableValue),
        (stored([UID, MARK], ([delimited(2, b"")], [], [], [])), UnreadableValue),
    ],
)
def test_other_formats_are_refused(value, error):
    with pytest.raises(error):
        without_deletion_mark(value)
