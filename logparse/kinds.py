"""The one list of the kinds of data that logs hold."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

if TYPE_CHECKING:
    from logparse.parse_report import ParseReport
    from logparse.segment import ParsedRows

SAMPLES, JOBS, CAUSES, GPUS = "samples", "jobs", "causes", "gpus"
_LINE = {"line": pl.UInt32()}


class Kind(NamedTuple):
    """A package of readers. It is imported only once a file of its kind is met."""

    package: str
    schema: pl.Schema  # the columns that its rows always have

    def reconcile(
        self, parsed: "ParsedRows", zone: str | None, cluster: str | None
    ) -> "ParseReport":
        """Join the rows of all files into one table. `cluster` names rows that name none."""
        module = import_module(f"logparse.{self.package}.reconcile")
        table: ParseReport = module.reconcile(parsed, zone, cluster)
        return table


KINDS = {
    SAMPLES: Kind("snapshots", pl.Schema(_LINE | {"time": pl.Datetime("us")})),
    JOBS: Kind("jobs", pl.Schema(_LINE)),
    CAUSES: Kind("causes", pl.Schema(_LINE)),
    GPUS: Kind("gpus", pl.Schema(_LINE)),
}
