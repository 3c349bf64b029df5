"""Reading files of causes, with a row for each line."""

import re
from datetime import datetime
from itertools import chain

import polars as pl

from logparse.causes.lines import Down, Line, Listed, Waiting, decode
from logparse.kinds import CAUSES
from logparse.lines import JsonLines

_TIME = pl.Datetime("us")
SCHEMA = pl.Schema(
    {
        "line": pl.UInt32(),
        "kind": pl.Categorical(),
        "time": _TIME,  # UTC
        "time_offset": pl.Int32(),  # the seconds by which the site's clock was ahead
        "cluster": pl.Categorical(),
        "queue": pl.Categorical(),
        "node": pl.String(),
        "state": pl.Categorical(),
        "since": _TIME,
        "since_offset": pl.Int32(),
        "reason": pl.String(),
        "queues": pl.List(pl.String),
        "down": pl.Int32(),
        "waiting": pl.List(pl.Struct({"code": pl.Categorical(), "jobs": pl.Int32()})),
    }
)
_OURS = re.compile(r'\{.*"why" *: *"(?:nodes?|jobs)-')


def _rows(numbers: pl.Series, lines: list[Line]) -> pl.DataFrame:
    def texts(name: str, among: list[Line] | list[Down]) -> pl.Series:
        return pl.Series(name, [getattr(line, name, None) or None for line in among], pl.String)

    rows = pl.DataFrame(
        [
            numbers,
            pl.Series("kind", [line.__struct_config__.tag for line in lines], pl.String),
            *_times("time", [line.time for line in lines]),
            *(texts(name, lines) for name in ("cluster", "queue", "node")),
            pl.Series("down", [n.down if isinstance(n, Listed) else None for n in lines], pl.Int32),
        ]
    )
    downs = [line for line in lines if isinstance(line, Down)]
    details = pl.DataFrame(
        [
            numbers.filter(pl.Series([isinstance(line, Down) for line in lines], dtype=pl.Boolean)),
            *_times("since", [line.since for line in downs]),
            *(texts(name, downs) for name in ("state", "reason")),
            pl.Series("queues", [line.queues for line in downs], SCHEMA["queues"]),
        ]
    )
    for more in (details, _waiting(numbers, lines)):
        rows = rows.join(more, on="line", how="left", maintain_order="left")
    return rows.select(pl.col(name).cast(dtype) for name, dtype in SCHEMA.items()).rechunk()


def _times(name: str, times: list[datetime] | list[datetime | None]) -> list[pl.Series]:
    instants = [time and round(time.timestamp() * 1e6) for time in times]
    offsets = [time.utcoffset() if time else None for time in times]
    seconds = {offset: int(offset.total_seconds()) for offset in set(offsets) if offset is not None}
    return [
        pl.Series(name, instants, pl.Int64).cast(_TIME),
        pl.Series(f"{name}_offset", [None if o is None else seconds[o] for o in offsets], pl.Int32),
    ]


def _waiting(numbers: pl.Series, lines: list[Line]) -> pl.DataFrame:
    """A row for each line on which any job waits."""
    counts = [line.jobs if isinstance(line, Waiting) else {} for line in lines]
    lengths = pl.Series([len(jobs) for jobs in counts], dtype=pl.UInt32)
    flat = pl.DataFrame(
        [
            numbers.repeat_by(lengths).explode().drop_nulls(),
            pl.Series("code", list(chain.from_iterable(counts)), pl.String).cast(pl.Categorical),
            pl.Series("jobs", list(chain.from_iterable(map(dict.values, counts))), pl.Int32),
        ]
    )
    return flat.group_by("line").agg(waiting=pl.struct("code", "jobs"))


pieces = JsonLines(CAUSES, _OURS, decode, _rows).pieces
