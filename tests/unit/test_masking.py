"""The forms in which a secret is masked, what is left alone, and the ways out of a module other than its result."""

import base64
import json
import textwrap
import uuid
from urllib.parse import quote_plus

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._ansible.cloud_module import CloudModule
from ansible_collections.lifeboat.k8s.plugins.module_utils._ansible.credentials import hide_credentials
from ansible_collections.lifeboat.k8s.plugins.module_utils._ansible.runner import PROGRESS_VARIABLE, show_progress
from ansible_collections.lifeboat.k8s.plugins.module_utils._masking import MASK, hide, masked


@pytest.fixture
def secret():
    return f'p&"ß /{uuid.uuid4().hex[:10]}'


@pytest.mark.parametrize(
    "form",
    [
        str,
        repr,
        json.dumps,
        lambda text: json.dumps(text).replace("&", r"\u0026"),
        lambda text: json.dumps(text, ensure_ascii=False),
        quote_plus,
        lambda text: text.encode().hex(),
        *(lambda text, n=n: base64.b64encode(f"{'u' * n}:{text}.".encode()).decode() for n in range(3)),
    ],
)
def test_an_encoded_secret(secret, form):
    assert masked(form(secret)) == form(secret)
    hide(secret)
    assert MASK in masked(form(secret))
    assert secret[-10:] not in masked(form(secret))


def test_a_long_secret_that_was_cut_or_wrapped():
    hide(token := uuid.uuid4().hex + uuid.uuid4().hex + uuid.uuid4().hex)
    assert masked(f"Bad token {token[:40]}...") == f"Bad token {MASK}..."
    assert masked(" ".join(textwrap.wrap(token, 48))) == f"{MASK} {MASK}"


def test_a_short_secret_is_masked_as_a_word_and_names_stay():
    hide("xq7")
    result = {"name": "xq7", "detail": "Bad password xq7 for pvc-axq7b", "errors": ["xq7"], "count": 7, "ok": True}
    assert masked(result) == result | {"detail": f"Bad password {MASK} for pvc-axq7b", "errors": [MASK]}


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Sent Bearer abcDEF0123456789xyz.", f"Sent Bearer {MASK}"),
        ("By https://dana:pw@proxy:3128/", f"By https://dana:{MASK}@proxy:3128/"),
        ("Got eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0.c2ln back", f"Got {MASK} back"),
        ("Got ya29.a0AfH6SMBdummydummy back", f"Got {MASK} back"),
        ("A Bearer token for https://api:6443/a@b, or Basic authentication", None),
    ],
)
def test_what_has_the_shape_of_a_secret(text, wanted):
    assert masked(text) == (wanted or text)


@pytest.mark.parametrize(
    "options",
    [
        lambda s: {"connection": {"password": s}},
        lambda s: {"before_repair": {"azure": {"secret": s}}},
        lambda s: {"aws": f"region=x aws_secret_access_key={s}"},
        lambda s: {"aws": {"aws_config": {"proxies": {"https": f"http://dana:{s}@proxy"}}}},
        lambda s: {"gcp": {"service_account_contents": {"private_key": s}}},
        lambda s: {"gcp": {"service_account_contents": json.dumps({"private_key": s})}},
        lambda s: {"proxy_headers": {"proxy_basic_auth": f"dana:{s}"}},
        lambda s: {"proxy": f"dana:{s}@proxy:3128"},
        lambda s: {"etcd_endpoint": [f"https://root:{s}@etcd:2379"]},
        lambda s: {"kubeconfig": f"users:\n- user:\n    token: {s}"},
        lambda s: {"api_key": [s]},
    ],
)
def test_credentials_are_found_in_any_shape_of_options(options):
    hide_credentials(options(secret := uuid.uuid4().hex[:12]))
    assert masked(f"It is {secret}.") == f"It is {MASK}."


def test_progress(secret, tmp_path, monkeypatch):
    monkeypatch.setenv(PROGRESS_VARIABLE, str(tmp_path / "lines"))
    hide(secret)
    show_progress(f"Waiting, after: {secret}")
    assert (tmp_path / "lines").read_text() == f"Waiting, after: {MASK}\n"


def test_a_crash(secret):
    def crash(run, options):
        raise RuntimeError(options["api_key"])

    settings = {"concurrency": 1, "timeout": 1, "journal_namespace": "a", "continues": None, "expect_cluster": None}
    result = CloudModule("crashing", {}, crash).outcome({**settings, "api_key": secret}, True, False)
    assert (result["failed"], result["msg"].endswith(f"RuntimeError: {MASK}\n")) == (True, True)
