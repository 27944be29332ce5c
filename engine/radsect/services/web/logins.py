"""Who makes a request: the user that a trusted proxy names, or one who gives their password."""

import asyncio
import base64
import hmac
import math
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address

import argon2
from starlette.exceptions import HTTPException
from starlette.requests import Request

from radsect.services.web import users
from radsect.services.web.settings import ServeSettings

_CHALLENGE = {"WWW-Authenticate": 'Basic realm="radsect", charset="UTF-8"'}
_FREE_GUESSES = 5
_LONGEST_WAIT_SECONDS = 60
_MEMORY_SECONDS = 900
_MOST_GUESSERS = 10_000
_MOST_GUESSES = 16


@dataclass
class _Failures:
    #: The latest wrong guesses. A client that repeats an old password learns nothing by it, so
    #: that does not count, and locks no one out.
    guesses: list[bytes] = field(default_factory=list)
    last_at: float = 0


class Throttle:
    """Makes a guesser wait, twice as long after each wrong guess."""

    def __init__(self) -> None:
        #: The one who failed longest ago comes first.
        self._failures: dict[bytes, _Failures] = {}

    def wait_seconds(self, guesser: bytes, now: float) -> float:
        failures = self._failures.get(guesser, _Failures())
        if len(failures.guesses) < _FREE_GUESSES:
            return 0
        wait = min(2.0 ** (len(failures.guesses) - _FREE_GUESSES), _LONGEST_WAIT_SECONDS)
        return max(0, failures.last_at + wait - now)

    def failed(self, guesser: bytes, guess: bytes, now: float) -> None:
        failures = self._failures.pop(guesser, _Failures())
        if now - failures.last_at > _MEMORY_SECONDS:
            failures = _Failures()
        if guess not in failures.guesses:
            failures = _Failures([*failures.guesses, guess][-_MOST_GUESSES:], now)
        self._failures[guesser] = failures
        if len(self._failures) > _MOST_GUESSERS:
            del self._failures[next(iter(self._failures))]


class Logins:
    def __init__(self, settings: ServeSettings) -> None:
        self._settings = settings
        self._throttle = Throttle()
        self._key = secrets.token_bytes(32)
        #: Every request brings the password, and a hash is slow by design, so each is checked once.
        self._accepted: set[bytes] = set()
        self._one_at_a_time = asyncio.Lock()
        self._decoy = users.HASHER.hash(self._key) if settings.passwords else ""

    async def user(self, request: Request) -> str:
        """Raises an HTTPException unless the request may go on."""
        if not self._settings.has_logins:
            return self._settings.reviewer
        address = request.client.host if request.client else ""
        if name := self._named_by_proxy(request, address):
            return name
        if not self._settings.passwords:
            raise HTTPException(403, "Open this page through your site's sign-on proxy.")
        name, password = _credentials(request)
        if not (name and await self._admits(address, name, password)):
            raise HTTPException(401, "Give your name and password, by HTTP Basic.", _CHALLENGE)
        return name

    def _named_by_proxy(self, request: Request, address: str) -> str:
        if not any(ip_address(address) in network for network in self._settings.trusted_proxies):
            return ""
        names = request.headers.getlist(self._settings.user_header)
        if len(names) > 1:
            raise HTTPException(403, "The proxy must replace --user-header, and not add to it.")
        # Starlette reads a header as Latin-1, and proxies write UTF-8.
        return "".join(names).encode("latin-1").decode(errors="replace")

    async def _admits(self, address: str, name: str, password: str) -> bool:
        guesser, guess = self._digest(address, name), self._digest(name, password)
        # Even the right password waits, or its answer would tell it from the wrong ones.
        self._hold_back(guesser)
        if guess in self._accepted:
            return True
        async with self._one_at_a_time:
            self._hold_back(guesser)
            if guess in self._accepted or await asyncio.to_thread(self._matches, name, password):
                self._accepted.add(guess)
                return True
            self._throttle.failed(guesser, guess, time.monotonic())
            return False

    def _hold_back(self, guesser: bytes) -> None:
        if seconds := math.ceil(self._throttle.wait_seconds(guesser, time.monotonic())):
            detail = f"Too many wrong passwords. Try again in {seconds} s."
            raise HTTPException(429, detail, {"Retry-After": str(seconds)})

    def _matches(self, name: str, password: str) -> bool:
        """It checks a hash for any name, so that its time does not tell which names exist."""
        known = self._settings.passwords.get(name)
        stored = known.get_secret_value() if known else self._decoy
        is_hash = users.is_hash(stored)
        with suppress(argon2.exceptions.VerificationError):
            return users.HASHER.verify(stored if is_hash else self._decoy, password)
        return not is_hash and hmac.compare_digest(stored.encode(), password.encode())

    def _digest(self, first: str, second: str) -> bytes:
        return hmac.digest(self._key, repr((first, second)).encode(), "sha256")


def _credentials(request: Request) -> tuple[str, str]:
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    try:
        name, _, password = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        return "", ""
    return (name, password) if scheme.lower() == "basic" else ("", "")
