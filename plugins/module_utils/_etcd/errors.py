"""What can go wrong between us and etcd. Each has its own cure, so each has its own type."""

from __future__ import annotations

from .._errors import LifeboatError


class EtcdError(LifeboatError):
    """etcd, or a value in it, cannot be used."""


class Unreachable(EtcdError):
    """No reply came. A write may or may not have happened."""


class CertificateRefused(EtcdError):
    """One side does not accept the other's certificate."""


class GatewayUnavailable(EtcdError):
    """The endpoint answers, but its JSON gateway does not."""


class WrongPrefix(EtcdError):
    """No cluster's data is stored under the key prefix."""


class WrongCluster(EtcdError):
    """The data is not what the API server is serving."""


class EncryptedValue(EtcdError):
    """The API server encrypts this resource at rest."""


class UnreadableValue(EtcdError):
    """The value is not an object in Kubernetes' protobuf storage format."""
