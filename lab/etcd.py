"""Direct access to etcd, through its JSON gateway."""

import base64

import urllib3

from lab.errors import LabError


def _encode(data):
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


class Etcd:
    """A key that does not start with a slash is relative to the prefix: `persistentvolumes/data`."""

    def __init__(self, endpoint, prefix, ca_cert=None, cert=None, key=None):
        self.endpoint, self.prefix, self.ca_cert, self.cert, self.key = endpoint, prefix, ca_cert, cert, key
        tls = {"ca_certs": ca_cert, "cert_file": cert, "key_file": key} if ca_cert else {}
        self._pool = urllib3.PoolManager(retries=False, timeout=60, **tls)

    def call(self, path, body):
        reply = self._pool.request("POST", f"{self.endpoint}/v3/{path}", json=body)
        if reply.status != 200:
            raise LabError(f"etcd answered {reply.status} to {path}: {reply.data!r}")
        return reply.json()

    def revision(self):
        return int(self.call("kv/range", {"key": _encode("/")})["header"]["revision"])

    def keys(self, start="", since=0):
        """The full keys that begin with `start`, and were created at revision `since` or later."""
        first = self._full(start).encode()
        span = {"key": _encode(first), "range_end": _encode(first + b"\xff"), "keys_only": True}
        span["min_create_revision"] = since
        return [base64.b64decode(pair["key"]).decode() for pair in self.call("kv/range", span).get("kvs", [])]

    def get(self, key):
        pairs = self.call("kv/range", {"key": _encode(self._full(key))}).get("kvs")
        return base64.b64decode(pairs[0]["value"]) if pairs else None

    def put(self, key, value):
        self.call("kv/put", {"key": _encode(self._full(key)), "value": _encode(value)})

    def put_all(self, values):
        """Write the keys in one transaction."""
        puts = [{"key": _encode(self._full(key)), "value": _encode(value)} for key, value in values.items()]
        self.call("kv/txn", {"success": [{"request_put": put} for put in puts]})

    def delete(self, *keys):
        """Remove the keys in one transaction."""
        self.call("kv/txn", {"success": [{"request_delete_range": {"key": _encode(self._full(k))}} for k in keys]})

    def _full(self, key):
        return key if key.startswith("/") else f"{self.prefix.rstrip('/')}/{key}"
