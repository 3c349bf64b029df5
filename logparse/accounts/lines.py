"""The stored format: one JSON object to a line. docs/reference/slurm-history.md has it.

Files written today must stay readable, so a key may be added but never given another meaning.
The collector imports this too, so it loads no Polars.
"""

import msgspec

from logparse.causes.lines import Name, decode_with


class Line(msgspec.Struct, tag_field="slurm", tag="account", omit_defaults=True, frozen=True):
    cluster: Name
    account: Name
    parent: Name | None = None
    description: str | None = None


_decoder = msgspec.json.Decoder(Line)


def encode(line: Line) -> bytes:
    return msgspec.json.encode(line) + b"\n"


def decode(text: str) -> Line | str:
    """Decode one line, or say why it cannot be read."""
    return decode_with(_decoder, text)
