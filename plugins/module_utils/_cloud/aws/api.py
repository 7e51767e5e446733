"""EC2 through boto3, with typed errors."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..._errors import BadInput, MissingLibrary
from ..errors import DENIED, AccessDenied, CloudError, NotFound, PolicyDenied, QuotaExceeded, Throttled, Unreachable
from ..options import Redactor
from ..patience import retry

_THROTTLES = {
    "RequestLimitExceeded": 0,
    "Throttling": 0,
    "ThrottlingException": 0,
    "SnapshotCreationPerVolumeRateExceeded": 15,
    "ConcurrentSnapshotLimitExceeded": 15,
}
_SIGN_IN_FAILURES = (
    "AuthFailure",
    "InvalidClientTokenId",
    "SignatureDoesNotMatch",
    "ExpiredToken",
    "RequestExpired",
)
_REMEDY = "Check the aws option, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."


class Ec2:
    def __init__(self, options: Mapping[str, Any]) -> None:
        try:
            import boto3
            from botocore.config import Config
        except ImportError as error:
            raise MissingLibrary("boto3", "for EBS disks") from error
        self._options = options
        self._redact = Redactor("aws", options)
        self._clients: dict[tuple[str, str], Any] = {}
        self._lock = threading.Lock()
        defaults = {"connect_timeout": 10, "read_timeout": 60, "max_pool_connections": 64}
        # The SDK would resend CreateSnapshot, which has no idempotency token, so all retrying is done here.
        settings = {**defaults, **options.get("aws_config", {}), "retries": {"total_max_attempts": 1}}
        try:
            self._config = Config(**settings)
        except TypeError as error:
            raise BadInput(f"The aws option's aws_config is not valid: {self._redact(error)}.") from None
        with self._translated("sign in"):
            self._session = boto3.session.Session(
                aws_access_key_id=options.get("access_key"),
                aws_secret_access_key=options.get("secret_key"),
                aws_session_token=options.get("session_token"),
                profile_name=options.get("profile"),
            )
            self.default_region: str = options.get("region") or self._session.region_name or ""

    def _client(self, region: str, service: str = "ec2") -> Any:
        with self._lock:
            if (service, region) not in self._clients:
                verify = self._options.get("validate_certs", True) and self._options.get("aws_ca_bundle")
                try:
                    self._clients[service, region] = self._session.client(
                        service,
                        region,
                        endpoint_url=self._options.get("endpoint_url" if service == "ec2" else "sts_endpoint_url"),
                        verify=verify,
                        config=self._config,
                    )
                except ValueError as error:
                    raise BadInput(f"The aws option is not valid: {self._redact(error)}.") from None
            return self._clients[service, region]

    def knows(self, region: str, operation: str, parameter: str) -> bool:
        """Whether the installed botocore is new enough for it."""
        with self._translated("sign in"):
            model = self._client(region).meta.service_model
        return operation in model.operation_names and parameter in model.operation_model(operation).input_shape.members

    def once(self, region: str, method: str, what: str, service: str = "ec2", **params: Any) -> dict[str, Any]:
        with self._translated(f"{what} in {region}"):
            return dict(getattr(self._client(region, service), method)(**params))

    def call(self, region: str, method: str, what: str, **params: Any) -> dict[str, Any]:
        return retry(partial(self.once, region, method, what, **params))

    def items(self, region: str, method: str, what: str, key: str, **params: Any) -> Iterator[dict[str, Any]]:
        while True:
            page = self.call(region, method, what, **params)
            yield from page.get(key, [])
            if not page.get("NextToken"):
                return
            params["NextToken"] = page["NextToken"]

    def pages(self, region: str, method: str, what: str, key: str, **params: Any) -> list[dict[str, Any]]:
        return list(self.items(region, method, what, key, **params))

    def account(self, region: str) -> str:
        return str(self.call(region, "get_caller_identity", "tell the credentials' account", service="sts")["Account"])

    @contextmanager
    def _translated(self, what: str) -> Iterator[None]:
        from botocore import exceptions, parsers

        try:
            yield
        except exceptions.ClientError as error:
            raise self._refusal(what, error.response) from None
        except exceptions.SSLError as error:
            raise CloudError(f"Cannot {what}: {self._redact(error)}. Set the aws option's aws_ca_bundle.") from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError, parsers.ResponseParserError) as error:
            raise Unreachable(f"Cannot {what}: AWS gave no reply: {self._redact(error)}.") from None
        except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError, exceptions.ProfileNotFound) as error:
            raise AccessDenied(f"Cannot {what}: no usable AWS credentials: {self._redact(error)}. {_REMEDY}") from None
        except exceptions.BotoCoreError as error:
            raise CloudError(f"Cannot {what}: {self._redact(error)}.") from None

    def _refusal(self, what: str, response: Mapping[str, Any]) -> CloudError:
        code = str(response.get("Error", {}).get("Code", ""))
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        message = f"Cannot {what}: AWS answered {code}: {self._redact(response.get('Error', {}).get('Message', ''))}."
        if code in _THROTTLES:
            return Throttled(message, code, _THROTTLES[code])
        if code in ("UnauthorizedOperation", "AccessDenied"):
            return PolicyDenied(f"{message} {DENIED}", code)
        if code in _SIGN_IN_FAILURES or status in (401, 403):
            return AccessDenied(f"{message} {_REMEDY}", code)
        if code in ("InvalidVolume.NotFound", "InvalidSnapshot.NotFound"):
            return NotFound(message, code)
        if code.endswith("LimitExceeded"):
            return QuotaExceeded(f"{message} Free some of the quota, or have it raised.", code)
        return (Unreachable if status >= 500 else CloudError)(message, code)
