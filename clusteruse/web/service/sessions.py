"""The browsers that have given the password."""

import hmac
import secrets
import sys
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from clusteruse.words import printable
from clusteruse.writing import atomic_write

SESSION_SECONDS, SCREEN_SECONDS = 7 * 86_400, 365 * 86_400


class Sessions:
    """A person's session is in memory, so a restart ends it.

    A wall screen has nobody to type the password again, so its session is kept in `file`.
    """

    def __init__(
        self,
        clock: Callable[[], float] = time.time,
        *,
        password: bytes = b"",
        file: Path | None = None,
    ) -> None:
        self._clock, self._password, self._file = clock, password, file
        self._people: dict[str, float] = {}  # when each ends, by its digest
        self._screens = self._load()

    @property
    def keeps_screens(self) -> bool:
        return self._file is not None

    def begin(self, *, screen: bool = False) -> str:
        now, token = self._clock(), secrets.token_urlsafe(32)
        self._people, self._screens = (
            {key: end for key, end in ends.items() if end > now}
            for ends in (self._people, self._screens)
        )
        if screen:
            self._screens[self._digest(token)] = now + SCREEN_SECONDS
            self._save()
        else:
            self._people[self._digest(token)] = now + SESSION_SECONDS
        return token

    def is_valid(self, token: str) -> bool:
        key = self._digest(token)
        return self._people.get(key, self._screens.get(key, 0.0)) > self._clock()

    def end(self, token: str) -> None:
        self._people.pop(self._digest(token), None)
        if self._screens.pop(self._digest(token), None):
            self._save()

    def _digest(self, token: str) -> str:
        """Neither the file nor a look-up's time gives a token away, and a new password ends all."""
        return hmac.new(self._password, token.encode(), "sha256").hexdigest()

    def _load(self) -> dict[str, float]:
        try:
            if self._file:
                return msgspec.json.decode(self._file.read_bytes(), type=dict[str, float])
        except FileNotFoundError:
            pass
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            self._warn(error, "wall screens must sign in again")
        return {}

    def _save(self) -> None:
        try:
            if self._file:
                self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with atomic_write(self._file, mode=0o600) as out:
                    out.write(msgspec.json.encode(self._screens))
        except OSError as error:
            self._warn(error, "a restart will undo this wall screen's signing in or out")

    def _warn(self, error: Exception, outcome: str) -> None:
        cause = getattr(error, "strerror", None) or error
        print(printable(f"clusteruse: {self._file}: {cause}; {outcome}"), file=sys.stderr)
