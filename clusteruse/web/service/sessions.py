"""The browsers that have given the password. Kept in memory, so a restart signs them out."""

import hashlib
import secrets
import time
from collections.abc import Callable

SESSION_SECONDS = 7 * 24 * 3600


class Sessions:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._ends: dict[bytes, float] = {}

    def begin(self) -> str:
        now, token = self._clock(), secrets.token_urlsafe(32)
        self._ends = {key: end for key, end in self._ends.items() if end > now}
        self._ends[_key(token)] = now + SESSION_SECONDS
        return token

    def holds(self, token: str) -> bool:
        return self._ends.get(_key(token), 0.0) > self._clock()

    def end(self, token: str) -> None:
        self._ends.pop(_key(token), None)


def _key(token: str) -> bytes:
    """Looking up a digest takes a time that says nothing about the token."""
    return hashlib.sha256(token.encode()).digest()
