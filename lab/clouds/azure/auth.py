"""TLS, and as much of Microsoft Entra ID as a client secret needs."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ..server import json_reply

TENANT = "7e4a4700-0000-4000-8000-00000000a1ab"
CLIENT = "c11e4700-0000-4000-8000-00000000a1ab"
SECRET = "lab-dummy-azure-secret"
ACCESS_TOKEN = "lab-dummy-azure-token"


def server_context(certificate_path):
    """Write a self-signed certificate for loopback, which is also the clients' CA bundle, and serve with it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "lab Azure simulator")])
    hosts = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("localhost")]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, key_path = serialization.Encoding.PEM, certificate_path.with_suffix(".key")
    certificate_path.write_bytes(certificate.public_bytes(pem))
    key_path.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_path, key_path)
    return context


def _refusal(status, error, number, text):
    return json_reply({"error": error, "error_description": f"AADSTS{number}: {text}", "error_codes": [number]}, status)


def answer(url, audience, tenant, call):
    if tenant.lower() != TENANT:
        return _refusal(400, "invalid_tenant", 90002, f"Tenant '{tenant}' not found.")
    if call.method == "GET":
        base = f"{url}/{tenant}"
        return json_reply(
            {
                "issuer": f"{base}/v2.0",
                "token_endpoint": f"{base}/oauth2/v2.0/token",
                "authorization_endpoint": f"{base}/oauth2/v2.0/authorize",
            }
        )
    form = call.form
    if form.get("client_id") != CLIENT:
        return _refusal(400, "unauthorized_client", 700016, f"Application '{form.get('client_id')}' was not found.")
    if form.get("client_secret") != SECRET:
        return _refusal(401, "invalid_client", 7000215, "Invalid client secret provided.")
    if not form.get("scope", "").endswith("/.default"):
        return _refusal(400, "invalid_scope", 1002012, "The scope must end in /.default.")
    if f"{audience}/.default" not in form["scope"].split():
        return _refusal(400, "invalid_resource", 500011, f"The resource of {form['scope']} is not in this tenant.")
    return json_reply({"token_type": "Bearer", "expires_in": 3599, "access_token": ACCESS_TOKEN})
