"""The one list of the kinds of data that logs hold, and how each recognizes its files."""

import re
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from logparse.files.text import SAMPLE_BYTES

if TYPE_CHECKING:
    from logparse.batch import Content, Options, Origin, Pieces
    from logparse.parse_report import ParseReport
    from logparse.segment import ParsedRows

SAMPLES, JOBS, CAUSES, GPUS = "samples", "jobs", "causes", "gpus"
_LINE = {"line": pl.UInt32()}
_FOOTER_BYTES = 1 << 18  # of a Parquet file, which names its columns there


class Kind(NamedTuple):
    """A package of readers. Its modules are imported only once a file may need them."""

    package: str
    order: int  # in which the kinds are offered a file
    formats: tuple[str, ...]  # modules with `pieces(content)`, in the order that they are tried
    schema: pl.Schema = pl.Schema(_LINE)  # the columns that its rows always have
    # A pattern that the start of each of its files holds, in lower case. It spares other sites
    # the imports.
    sign: bytes = b""
    parquet: str | None = None  # a module with `parquet_pieces(content, options, origin)`
    parquet_sign: bytes = b""  # the name of a column that its Parquet files have
    reads_binary: bool = False  # whether it is offered a file that a crash filled with zeros

    def text_pieces(self, content: "Content") -> "Pieces | None":
        """Read a text file in the first format that recognizes it; None if none does."""
        if self.sign:
            columns = " ".join(content.options.columns).encode(errors="replace")
            if not re.search(self.sign, (content.start[:SAMPLE_BYTES] + columns).lower()):
                return None
        offers: Iterator[Pieces | None] = (self._module(f).pieces(content) for f in self.formats)
        return next(filter(None, offers), None)

    def parquet_pieces(
        self, content: bytes, options: "Options", origin: "Origin"
    ) -> "Pieces | None":
        """Read a Parquet file; None if its columns are not this kind's."""
        if not self.parquet or self.parquet_sign not in content[-_FOOTER_BYTES:].lower():
            return None
        pieces: Pieces | None = self._module(self.parquet).parquet_pieces(content, options, origin)
        return pieces

    def reconcile(
        self, parsed: "ParsedRows", zone: str | None, cluster: str | None
    ) -> "ParseReport":
        """Join the rows of all files into one table. `cluster` names rows that name none."""
        table: ParseReport = self._module("reconcile").reconcile(parsed, zone, cluster)
        return table

    def _module(self, name: str) -> ModuleType:
        return import_module(f"logparse.{self.package}.{name}")


KINDS = {
    SAMPLES: Kind(
        "snapshots",
        order=2,
        formats=("reader",),
        schema=pl.Schema(_LINE | {"time": pl.Datetime("us")}),
        parquet="reader",
        reads_binary=True,
    ),
    JOBS: Kind(
        "jobs",
        order=4,
        formats=(
            *("sacct.json_export", "sacct.jobcomp", "sacct.text"),
            *("pbs", "gridengine", "lsf", "swf"),
        ),
        parquet="sacct.text",
    ),
    CAUSES: Kind(
        "causes",
        order=1,  # a node's reason may look like a sample
        formats=("reader",),
        sign=rb'"why"',
        reads_binary=True,
    ),
    GPUS: Kind(
        "gpus",
        order=3,
        formats=("collected", "documents", "smi_table", "tables"),
        sign=rb"gpu *=|nvidia_smi_log|username|query_time|utilization\.gpu|memory\.(?:used|total)"
        rb"|power\.draw|temperature\.gpu|used_(?:gpu_)?memory| mib[,\n]"
        rb"|nvidia-smi |initialize nvml|the device handle|no devices were found",
        parquet="tables",
        parquet_sign=b"username",
    ),
}
