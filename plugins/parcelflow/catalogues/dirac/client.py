"""DIRAC's HTTPS protocol: a form with a method and JSON arguments, under a client certificate."""

import json
import os
import ssl
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from pathlib import Path

import httpx
from cryptography import x509
from pydantic import BaseModel, ValidationError, field_validator

from parcelflow.contracts.resources import Resources
from parcelflow.model import clock
from parcelflow.model.clock import show_time
from parcelflow.model.descriptors import Json
from parcelflow.model.elements import Credentials
from parcelflow.model.errors import ConfigError, UnavailableError

_HTTP_HINTS = {
    401: "it does not accept this certificate or group; is the DN registered, and a member of the group?",
    404: "there is no such service; check the URL",
    500: "the service raised an exception; its log has the reason",
}


class NotDeliveredError(UnavailableError):
    """The call certainly had no effect."""


class RefusalError(NotDeliveredError):
    """DIRAC answered, and said no."""


class Endpoint(BaseModel):
    """The extras of a `dirac` connection."""

    rms_url: str
    catalogue_url: str
    cert: Path
    key: Path | None = None
    ca: Path | None = None
    group: str | None = None

    @field_validator("rms_url", "catalogue_url")
    @classmethod
    def _https(cls, url: str) -> str:
        if not url.startswith("https://"):
            raise ValueError("must start with https:// (a service that speaks only dips:// is out of reach)")
        return url

    @classmethod
    def of(cls, connection: Credentials) -> "Endpoint":
        try:
            return cls.model_validate({key: value for key, value in connection.extra.items() if value})
        except ValidationError as error:
            problems = "; ".join(f"{p['loc'][0]}: {p['msg'].removeprefix('Value error, ')}" for p in error.errors())
            raise ConfigError(f"the extras of connection {connection.conn_id!r}: {problems}") from None


class Client:
    def __init__(self, endpoint: Callable[[], Endpoint], timeout: float) -> None:
        self._find_endpoint = endpoint
        self._timeout = timeout
        self._http: httpx.Client | None = None
        self._loaded: list[tuple[int, int]] = []
        self._expires: datetime = clock.EPOCH

    @cached_property
    def _endpoint(self) -> Endpoint:
        """Look up the server's address. This waits for the first call, because many commands make none."""
        return self._find_endpoint()

    def rms(self, method: str, *args: object) -> Json:
        return self._call("RMS", self._endpoint.rms_url, method, args)

    def catalogue(self, method: str, *args: object) -> Json:
        return self._call("File Catalog", self._endpoint.catalogue_url, method, args)

    def whoami(self) -> str:
        identity = self.rms("whoami")
        self.catalogue("whoami")
        return (
            f"DIRAC knows us as {identity.get('username')} in {identity.get('group')} until {show_time(self._expires)}"
        )

    def close(self) -> None:
        if self._http:
            self._http.close()
        self._http = None

    def _call(self, service: str, url: str, method: str, args: tuple[object, ...]) -> Json:
        form = {"method": method, "args": json.dumps(args)}
        if self._endpoint.group:
            form["extraCredentials"] = json.dumps(self._endpoint.group)
        where = f"DIRAC's {service} at {url}"
        try:
            reply = self._connection().post(url, data=form)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL) as error:
            raise NotDeliveredError(f"cannot connect to {where}: {error}") from error
        except httpx.HTTPError as error:
            raise UnavailableError(f"{where} did not answer {method}: {type(error).__name__} {error}") from error
        if (status := reply.status_code) != httpx.codes.OK:
            kind = NotDeliveredError if reply.is_client_error else UnavailableError
            raise kind(f"{where} answered {method} with HTTP {status}: {_HTTP_HINTS.get(status, reply.reason_phrase)}")
        try:
            answer = reply.json()
            if answer["OK"]:
                return answer.get("Value")
            raise RefusalError(f"{where} refused {method}: {answer['Message']}")
        except (ValueError, KeyError, TypeError):
            raise UnavailableError(f"{where} answered {method} with something that is not DIRAC's") from None

    def _connection(self) -> httpx.Client:
        """Return the HTTP client. It is made anew when the credential's files change, as when a proxy is renewed."""
        cert, key, ca = self._endpoint.cert, self._endpoint.key, self._endpoint.ca
        try:
            versions = [(info.st_ino, info.st_mtime_ns) for info in map(os.stat, filter(None, (cert, key)))]
            if self._http is None or versions != self._loaded:
                self.close()
                chain = x509.load_pem_x509_certificates(cert.read_bytes())
                self._expires = min(certificate.not_valid_after_utc for certificate in chain)
                if ca and ca.is_dir():
                    context = ssl.create_default_context(capath=ca)
                else:
                    context = ssl.create_default_context(cafile=ca)
                context.load_cert_chain(cert, key, password="")  # or OpenSSL would prompt for one
                self._http = httpx.Client(verify=context, timeout=self._timeout, trust_env=False)
                self._loaded = versions
        except (OSError, ValueError) as error:
            files = ", ".join(str(path) for path in (cert, key, ca) if path)
            raise NotDeliveredError(
                f"cannot load the DIRAC credential (unencrypted PEM) from {files}: {error}"
            ) from error
        if self._expires <= clock.now():
            raise NotDeliveredError(f"the DIRAC credential {cert} expired at {show_time(self._expires)}; renew it")
        return self._http


def client_for(resources: Resources) -> Client:
    settings = resources.settings
    return Client(lambda: Endpoint.of(resources.resolve(settings.conn_id)), settings.timeout.total_seconds())
