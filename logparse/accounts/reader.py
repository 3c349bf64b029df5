"""Reading files of accounts, with a row for each line."""

import re

import polars as pl

from logparse.accounts.lines import Line, decode
from logparse.kinds import ACCOUNTS
from logparse.lines import JsonLines

SCHEMA = pl.Schema({"line": pl.UInt32(), **dict.fromkeys(Line.__struct_fields__, pl.String())})
_OURS = re.compile(r'\{.*"slurm" *: *"account"')


def _rows(numbers: pl.Series, accounts: list[Line]) -> pl.DataFrame:
    values = {key: [getattr(each, key) for each in accounts] for key in Line.__struct_fields__}
    return pl.DataFrame({"line": numbers} | values, SCHEMA)


pieces = JsonLines(ACCOUNTS, _OURS, decode, _rows).pieces
