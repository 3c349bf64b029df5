"""Reading files of accounts, with a row for each line."""

import re
from dataclasses import dataclass
from itertools import repeat

import polars as pl

from logparse.accounts.lines import Line, decode
from logparse.batch import Batch, Content, Pieces, Text
from logparse.kinds import ACCOUNTS
from logparse.lines import decoded_lines, mostly, opening_lines, whole_json_lines
from logparse.segment import Member

SCHEMA = pl.Schema({"line": pl.UInt32(), **dict.fromkeys(Line.__struct_fields__, pl.String())})
_OURS = re.compile(r'\{.*"slurm" *: *"account"')


def pieces(content: Content) -> Pieces | None:
    if not mostly(opening_lines(content.start), _OURS.match):
        return None
    return zip(repeat(_Format()), whole_json_lines(content.blocks, decode))


@dataclass(frozen=True)
class _Format:
    def describe(self, member: Member) -> None:
        member.kind = ACCOUNTS

    def parse(self, text: Text) -> Batch:
        lines, numbers, accounts = decoded_lines(text, decode)
        values = {key: [getattr(each, key) for each in accounts] for key in Line.__struct_fields__}
        return lines.batch(pl.DataFrame({"line": numbers} | values, SCHEMA))
