"""Collector lines, written by hand."""

from datetime import datetime, timedelta

START = datetime(2024, 3, 1)


def polls(host, gpu, users, first=0, count=1, *, every=10, start=START, util=None, more=""):
    """`first` and `every` are minutes. A GPU with users is busy unless `util` says otherwise."""
    load = (90 if users else 0) if util is None else util
    return [
        f"{start + timedelta(minutes=first + every * n):%Y-%m-%d %H:%M:%S}, host={host}, "
        f'gpu={gpu}, name="L40S", users="{users}", util_pct={load}{more}'
        for n in range(count)
    ]
