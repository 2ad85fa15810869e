"""Checks basic authentication against bcrypt hashes, which are slow on purpose, without holding up the loop."""

import asyncio
import base64
import hmac
import os
from collections.abc import Mapping

MAX_WAITING = 16  # queued checks; more are refused, so that a flood of guesses cannot build a backlog
MAX_REMEMBERED = 256  # accepted credentials in the cache, which is emptied when it is full
_BCRYPT_BYTES = 72  # bcrypt ignores the rest of a password, and its newer versions refuse a longer one


class BusyError(Exception):
    """Too many passwords are waiting to be checked."""


class PasswordChecker:
    def __init__(self) -> None:
        self._secret = os.urandom(32)  # keys the cache's digests, so that memory holds no plain hash to guess from
        self._accepted: set[bytes] = set()
        self._lock = asyncio.Lock()  # one check at a time: wrong passwords can take one core at most
        self._waiting = 0

    async def accept(self, authorization: str, users: Mapping[str, str]) -> bool:
        """Whether an Authorization header holds the password of one of the users. Raises BusyError.

        A password that was accepted before skips the queue, so that guessing cannot keep Prometheus out.
        """
        if not (credentials := _credentials(authorization)):
            return False
        user, password = credentials
        # An unknown user costs a hash too, or the delay would tell who exists.
        hashed = users.get(user, next(iter(users.values()))).encode()
        token = hmac.digest(self._secret, hashed + password, "sha256")
        if user in users and token in self._accepted:
            return True
        if not await self._matches(password, hashed) or user not in users:
            return False
        if len(self._accepted) >= MAX_REMEMBERED:
            self._accepted.clear()
        self._accepted.add(token)
        return True

    async def _matches(self, password: bytes, hashed: bytes) -> bool:
        import bcrypt

        if self._waiting >= MAX_WAITING:
            raise BusyError
        self._waiting += 1
        try:
            async with self._lock:
                return await asyncio.to_thread(bcrypt.checkpw, password, hashed)
        finally:
            self._waiting -= 1


def _credentials(authorization: str) -> tuple[str, bytes] | None:
    """The user and password in a Basic Authorization header, or None if it is not one."""
    scheme, _, encoded = authorization.partition(" ")
    try:
        user, colon, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
        return (user.decode(), password[:_BCRYPT_BYTES]) if colon and scheme.lower() == "basic" else None
    except ValueError:
        return None
