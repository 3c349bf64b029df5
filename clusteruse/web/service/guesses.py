"""Slowing down whoever keeps giving a wrong password."""

import time
from collections.abc import Callable
from ipaddress import IPv6Address, ip_network

from clusteruse.web.service.access import address_of

FREE_GUESSES, SECONDS_A_GUESS = 5, 10.0
MOST_GUESSERS = 20
_THE_REST = "the rest"


class Guesses:
    """Each wrong guess is a debt of some seconds. Past a limit, a client is not heard at all.

    A mere delay would not do, since guesses can be sent side by side.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._paid_at: dict[str, float] = {}
        self._known: set[str] = set()

    def wait(self, client: str) -> float:
        """Seconds until its next guess is heard."""
        return max(0.0, self._debt(self._account(client)) - (FREE_GUESSES - 1) * SECONDS_A_GUESS)

    def note(self, client: str, *, right: bool) -> None:
        # A right one clears no debt: a scraper may share its address with a guesser.
        if right:
            self._known.add(_site(client))
        else:
            account = self._account(client)
            self._paid_at[account] = self._clock() + self._debt(account) + SECONDS_A_GUESS

    def _debt(self, account: str) -> float:
        return max(0.0, self._paid_at.get(account, 0.0) - self._clock())

    def _account(self, client: str) -> str:
        """Many addresses buy no more guesses, and do not lock out one that has signed in before."""
        now, site = self._clock(), _site(client)
        self._paid_at = {account: end for account, end in self._paid_at.items() if end > now}
        own = site in self._paid_at or site in self._known or len(self._paid_at) < MOST_GUESSERS
        return site if own else _THE_REST


def _site(client: str) -> str:
    """One IPv6 host can take any address of its /64."""
    address = address_of(client)
    if isinstance(address, IPv6Address):
        return str(ip_network((int(address), 64), strict=False))
    return str(address)
