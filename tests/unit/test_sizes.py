"""lifeboat_size, as people type it."""

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.volumes.sizes import Size


@pytest.mark.parametrize(
    ("typed", "text", "count"),
    [
        ("200Gi", "200Gi", 200 * 2**30),
        ("200 GiB", "200Gi", 200 * 2**30),
        ("200gi", "200Gi", 200 * 2**30),
        ("200GB", "200G", 200 * 10**9),
        ("500mb", "500M", 500 * 10**6),
        ("8K", "8k", 8000),
        ("1.5Ti", "1.5Ti", 1536 * 2**30),
        ("1.1Gi", "1127Mi", 1127 * 2**20),
    ],
)
def test_a_size_is_spelt_for_the_server(typed, text, count):
    size = Size.typed(typed)
    assert (size.text, size.bytes) == (text, count)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("", "set lifeboat_size"),
        ("200", "Did you mean 200Gi"),
        ("500m", "Did you mean 500Mi"),
        ("0Gi", "more than 0"),
        ("9000Pi", "less than 8Ei"),
        *((text, "Write the size to reach") for text in ("+10Gi", "-1Gi", "20%", "1,5Gi", "Gi", "9" * 5000 + "Gi")),
    ],
)
def test_what_is_no_size_is_refused(typed, words):
    with pytest.raises(BadInput, match=words):
        Size.typed(typed)
