"""Reading files of events, with a row for each line."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import repeat

import polars as pl

from logparse.batch import Batch, Content, Pieces, Text
from logparse.events.lines import TAGS, Collector, Line, decode, encode
from logparse.kinds import EVENTS
from logparse.lines import decoded_lines, mostly, opening_lines, whole_json_lines
from logparse.segment import Member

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


def pieces(content: Content) -> Pieces | None:
    if not mostly(opening_lines(content.start), _OURS.match):
        return None
    return zip(repeat(_Format()), whole_json_lines(content.blocks, decode))


@dataclass(frozen=True)
class _Format:
    def describe(self, member: Member) -> None:
        member.kind = EVENTS

    def parse(self, text: Text) -> Batch:
        lines, numbers, events = decoded_lines(text, decode)
        columns = {"line": numbers, "kind": [event.__struct_config__.tag for event in events]}
        values = {key: [_value(event, key) for event in events] for key in _KEYS}
        return lines.batch(pl.DataFrame(columns | values, SCHEMA))


def _value(event: Line, key: str) -> object:
    if key == "collector" and isinstance(event, Collector):
        return encode(event).decode()
    value = getattr(event, key, None)
    return value.astimezone(UTC).replace(tzinfo=None) if isinstance(value, datetime) else value
