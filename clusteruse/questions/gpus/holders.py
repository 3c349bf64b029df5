"""Who a GPU counts for."""

from collections import Counter

from logparse.gpus.records import USER_SEPARATOR

FREE = "FREE"
UNKNOWN_USER = "in use, user unknown"
UNKNOWN = "state unknown"
STALE = "not reporting"  # failed, gone, or unused when last read too long ago to call it free
NOBODY = (FREE, UNKNOWN, STALE)


def names(users: str | None) -> list[str]:
    return users.split(USER_SEPARATOR) if users else []


def portions(users: str | None, in_use: bool | None) -> dict[str, float]:
    """One GPU's shares, which sum to 1. A name listed twice gets two portions."""
    if not (listed := names(users)):
        return {UNKNOWN if in_use is None else UNKNOWN_USER if in_use else FREE: 1.0}
    counted = Counter(f"{name} (user)" if name in NOBODY else name for name in listed)
    return {name: times / len(listed) for name, times in counted.items()}
