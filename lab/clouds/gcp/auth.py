"""Google's token endpoint, and the bearer tokens that Compute Engine accepts."""

import functools

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from ..server import json_reply

PROJECT = "lab-project"
EMAIL = f"lab@{PROJECT}.iam.gserviceaccount.com"
ACCESS_TOKEN = "lab-dummy-google-token"


@functools.cache
def _private_key(which):
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def key_file(which, token_uri):
    """A service account's key with just the fields that AWX writes. Only the `right` key is known to the cloud."""
    pem = _private_key(which).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": EMAIL, "project_id": PROJECT}
    return account | {"private_key": pem.decode(), "token_uri": token_uri}


def _claims(token):
    if token.count(".") != 2:
        return None
    try:
        public_key = _private_key("right").public_key()
        return jwt.decode(token, public_key, ["RS256"], issuer=EMAIL, options={"verify_aud": False}, leeway=60)
    except jwt.InvalidTokenError:
        return None


def accepts(bearer):
    """Client libraries either exchange the key for a token or sign one themselves."""
    return bearer == ACCESS_TOKEN or _claims(bearer) is not None


def exchange(form):
    claims = _claims(form.get("assertion", ""))
    if form.get("grant_type") != "urn:ietf:params:oauth:grant-type:jwt-bearer":
        error, description = "unsupported_grant_type", "Invalid grant_type."
    elif claims is None:
        error, description = "invalid_grant", "Invalid JWT Signature."
    elif not claims.get("scope"):
        error, description = "invalid_scope", "Invalid OAuth scope or ID token audience provided."
    else:
        return json_reply({"access_token": ACCESS_TOKEN, "expires_in": 3599, "token_type": "Bearer"})
    return json_reply({"error": error, "error_description": description}, 400)
