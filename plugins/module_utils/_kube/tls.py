"""A TLS context from a login's certificates."""

from __future__ import annotations

import ssl
import tempfile
import warnings

from .._errors import BadInput
from .credentials import Credentials


def tls_context(login: Credentials, server: str, verify: bool = True) -> ssl.SSLContext:
    try:
        # Bundles often have comments that are not ASCII, which the ssl module takes from a file only.
        context = ssl.create_default_context(cadata=login.ca.decode("ascii", "ignore") if login.ca else None)
        if login.cert:
            with tempfile.NamedTemporaryFile() as file:
                file.write(login.cert + b"\n" + (login.key or b""))
                file.flush()
                context.load_cert_chain(file.name)
    except (OSError, ValueError) as error:
        raise BadInput(f"The CA or client certificate for {server} cannot be used: {error}") from error
    # Python 3.13's strict mode rejects the CAs of older clusters, which kubectl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        warnings.filterwarnings("ignore", message="Unverified HTTPS request")
    return context
