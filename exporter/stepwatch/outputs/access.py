"""Applies the current web configuration to each request. While it is broken, every request is refused."""

import ipaddress
import logging
import socket
import ssl
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from stepwatch.errors import UserError
from stepwatch.outputs.passwords import BusyError, PasswordChecker
from stepwatch.outputs.web_config import Policy, load_policy
from stepwatch.settings import Web, split_address

log = logging.getLogger(__name__)

READ_SECONDS = 1.0  # a longer read of the files counts as hung, and the last valid configuration is used


class AccessControl:
    """Checks each request's Host header, client certificate and password, and reloads the policy for them."""

    def __init__(self, settings: Callable[[], Web]) -> None:
        self._settings, self._passwords = settings, PasswordChecker()
        path = settings().config_file
        self.policy = load_policy(path) if path else Policy()  # the last valid one
        self.is_on_loopback = True
        self._loaded_version: object = None
        self._reader: threading.Thread | None = None
        self._config_error = ""
        if path and not (self.policy.tls or self.policy.users):
            log.warning("%s turns on neither TLS nor passwords", path)

    @property
    def may_quote(self) -> bool:
        """Whether the response to a request that has been admitted may hold log lines."""
        mode = self._settings().quote_logs
        return mode == "always" or (mode == "authenticated" and self.policy.authenticates)

    def refresh(self) -> bool:
        """Reloads the configuration if a file has changed, as on a certificate's renewal. True if it is valid."""
        if not self._settings().config_file:
            self._read_if_changed()  # there is no file to wait for
        elif not (self._reader and self._reader.is_alive()):
            # A TLS handshake cannot await. So the loop waits for a thread, and not at all while that one hangs.
            self._reader = threading.Thread(target=self._read_if_changed, name="web configuration", daemon=True)
            self._reader.start()
            self._reader.join(READ_SECONDS)
        return not self._config_error

    def _read_if_changed(self) -> None:
        path = self._settings().config_file
        version = path, _file_versions(self.policy.files if path else ())
        if version == self._loaded_version and not self._config_error:
            return
        try:
            self.policy, self._loaded_version = self._load_next_policy(path), version
        except UserError as error:
            if str(error) != self._config_error:
                log.error("refusing all requests: %s", error)
            self._config_error = str(error)
            return
        if self._config_error:
            log.info("the web configuration is sound again")
        self._config_error = ""

    def _load_next_policy(self, path: Path | None) -> Policy:
        """Loads the policy, and refuses the changes that need a restart."""
        policy = load_policy(path) if path else Policy()
        if bool(policy.tls) != bool(self.policy.tls):
            raise UserError("turning TLS on or off takes a restart")
        if self.policy.authenticates and not policy.authenticates:  # a half-written file would look like this
            raise UserError("turning authentication off takes a restart")
        return policy

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Refuses the request, or passes it on to its handler."""
        if self.is_on_loopback and not self._is_own_host(request.headers.get("Host", "localhost")):
            return _refusal(403, "This Host is not served. Behind a proxy, set web.external_url.")
        if not self.refresh():
            return _refusal(500, "The web configuration is broken; the daemon's log says how.")
        policy = self.policy
        if policy.tls and policy.tls.client_authorities:
            connection = request.get_extra_info("ssl_object")
            if not connection or connection.context.client_authorities != policy.tls.client_authorities:
                return _refusal(421, "The trusted authorities have changed; connect again.")
            if not policy.allows(connection.getpeercert()):
                return _refusal(403, "This client certificate is not allowed.")
        try:
            if policy.users and not await self._passwords.accept(
                request.headers.get("Authorization", ""), policy.users
            ):
                return _refusal(401, "A password is needed.", {"WWW-Authenticate": 'Basic realm="stepwatch"'})
        except BusyError:
            return _refusal(429, "Too many passwords are waiting to be checked.", {"Retry-After": "1"})
        return await handler(request)

    async def add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(self.policy.headers)

    def _is_own_host(self, host: str) -> bool:
        """Whether a Host header names this daemon."""
        # This guards against DNS rebinding: any web site can point its own name at 127.0.0.1, and so read this daemon
        # through a visitor's browser.
        settings = self._settings()
        try:
            name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
        except ValueError:
            return False
        own = (
            socket.gethostname(),
            split_address(settings.listen_address)[0],
            urlsplit(settings.external_url or "").hostname,
        )
        return is_loopback(name) or name in (known.lower() for known in own if known)


class ReloadingTlsContext(ssl.SSLContext):
    """Hands each new connection to the current policy's TLS context.

    An SNI callback would not do, since it can swap only the certificate.
    """

    access: AccessControl

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        self.access.refresh()
        assert self.access.policy.tls
        return self.access.policy.tls.wrap_bio(*arguments, **options)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _file_versions(paths: Iterable[Path]) -> list[tuple[int, int, int]] | None:
    """Each file's inode, size and change time, or None if one of the files cannot be examined."""
    try:
        return [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in map(Path.stat, paths)]
    except OSError:
        return None


def _refusal(status: int, text: str, headers: dict[str, str] | None = None) -> web.Response:
    response = web.Response(status=status, text=text + "\n", headers=headers)
    response.force_close()
    return response
