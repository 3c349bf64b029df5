"""Limit how often a client may give a wrong password."""

import time
from collections.abc import Callable
from ipaddress import IPv6Address, ip_network

from clusteruse.web.service.access import address_of

FREE_ATTEMPTS, SECONDS_PER_ATTEMPT = 5, 10.0
MAX_CLIENTS = 20
_OTHERS = "others"


class RateLimit:
    """A leaky bucket for each client. Each failure adds seconds; a full bucket is refused.

    A mere delay would not do, since attempts can be sent side by side.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._clear_at: dict[str, float] = {}
        self._signed_in: set[str] = set()

    def wait(self, client: str) -> float:
        """Seconds until the client's next attempt is accepted."""
        return max(
            0.0, self._penalty(self._bucket(client)) - (FREE_ATTEMPTS - 1) * SECONDS_PER_ATTEMPT
        )

    def record(self, client: str, *, right: bool) -> None:
        # A success clears no penalty: a scraper may share its address with an attacker.
        if right:
            self._signed_in.add(_network(client))
        else:
            bucket = self._bucket(client)
            self._clear_at[bucket] = self._clock() + self._penalty(bucket) + SECONDS_PER_ATTEMPT

    def _penalty(self, bucket: str) -> float:
        return max(0.0, self._clear_at.get(bucket, 0.0) - self._clock())

    def _bucket(self, client: str) -> str:
        """The bucket that a client's attempts count in.

        Past MAX_CLIENTS, new clients share one, so many addresses buy no more attempts. A client
        that has signed in before keeps its own, and is not locked out by them.
        """
        now, network = self._clock(), _network(client)
        self._clear_at = {bucket: end for bucket, end in self._clear_at.items() if end > now}
        own = (
            network in self._clear_at
            or network in self._signed_in
            or len(self._clear_at) < MAX_CLIENTS
        )
        return network if own else _OTHERS


def _network(client: str) -> str:
    """A client's address, or for IPv6 its /64, in which one host can take any address."""
    address = address_of(client)
    if isinstance(address, IPv6Address):
        return str(ip_network((int(address), 64), strict=False))
    return str(address)
