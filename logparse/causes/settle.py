"""The lines of every file to one row for each fact, with the books balanced."""

from dataclasses import dataclass

import polars as pl

from logparse.ledger import Ledger
from logparse.segment import Lines


@dataclass(frozen=True, eq=False)
class Causes(Ledger):
    rows: pl.DataFrame  # `reason` is the only column with free text


def settle(lines: Lines, zone: str | None = None) -> Causes:
    raise NotImplementedError
