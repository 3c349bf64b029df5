"""Reading files of events, with a row for each line."""

import re
from datetime import UTC, datetime

import polars as pl

from logparse.events.lines import TAGS, Collector, Line, decode, encode
from logparse.kinds import EVENTS
from logparse.lines import JsonLines

_KEYS = pl.Schema(
    {
        "cluster": pl.String(),
        "start": pl.Datetime("us"),  # UTC
        "end": pl.Datetime("us"),
        "node": pl.String(),
        "nodes": pl.String(),
        "cores": pl.Int32(),
        "gpus": pl.Int32(),
        "maintenance": pl.Boolean(),
        "collector": pl.String(),  # the whole of such a line, of which a folder has one
    }
)
SCHEMA = pl.Schema({"line": pl.UInt32(), "kind": pl.String(), **_KEYS})
_OURS = re.compile(rf'\{{.*"event" *: *"(?:{"|".join(TAGS)})"')


def _rows(numbers: pl.Series, events: list[Line]) -> pl.DataFrame:
    columns = {"line": numbers, "kind": [event.__struct_config__.tag for event in events]}
    values = {key: [_value(event, key) for event in events] for key in _KEYS}
    return pl.DataFrame(columns | values, SCHEMA)


def _value(event: Line, key: str) -> object:
    if key == "collector" and isinstance(event, Collector):
        return encode(event).decode()
    value = getattr(event, key, None)
    return value.astimezone(UTC).replace(tzinfo=None) if isinstance(value, datetime) else value


pieces = JsonLines(EVENTS, _OURS, decode, _rows).pieces
