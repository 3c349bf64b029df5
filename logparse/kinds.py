"""The one list of the kinds of data that logs hold, and how each recognizes its files."""

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from logparse.files.text import SAMPLE_BYTES

if TYPE_CHECKING:
    from logparse.batch import Content, Options, Origin, Pieces
    from logparse.parse_report import ParseReport
    from logparse.segment import ParsedRows

SAMPLES, JOBS, CAUSES, EVENTS, GPUS = "samples", "jobs", "causes", "events", "gpus"
ACCOUNTS = "accounts"
_LINE = {"line": pl.UInt32()}
_FOOTER_BYTES = 1 << 18  # of a Parquet file, which names its columns there
# Something that each GPU format opens with.
_GPU_SIGN = re.compile(
    rb"gpu *=|nvidia_smi_log|username|query_time|utilization\.gpu|memory\.(?:used|total)"
    rb"|power\.draw|temperature\.gpu|used_(?:gpu_)?memory| mib[,\n]"
    rb"|nvidia-smi |initialize nvml|the device handle|no devices were found"
)


class Kind(NamedTuple):
    """A package of readers. Its modules are imported only once a file may need them."""

    package: str
    order: int  # in which the kinds are offered a file
    formats: tuple[str, ...]  # modules with `pieces(content)`, in the order that they are tried
    schema: pl.Schema = pl.Schema(_LINE)  # the columns that its rows always have
    sign: Callable[["Content"], bool] | None = None  # a quick test that spares others the imports
    parquet: str | None = None  # a module with `parquet_pieces(content, options, origin)`
    parquet_sign: bytes = b""  # the name of a column that its Parquet files have
    reads_binary: bool = False  # whether it is offered a file that a crash filled with zeros

    def text_pieces(self, content: "Content") -> "Pieces | None":
        """Read a text file in the first format that recognizes it; None if none does."""
        if self.sign and not self.sign(content):
            return None
        for name in self.formats:
            pieces: Pieces | None = _module(self.package, name).pieces(content)
            if pieces:
                return pieces
        return None

    def parquet_pieces(
        self, content: bytes, options: "Options", origin: "Origin"
    ) -> "Pieces | None":
        """Read a Parquet file; None if its columns are not this kind's."""
        if not self.parquet or self.parquet_sign not in content[-_FOOTER_BYTES:].lower():
            return None
        pieces: Pieces | None = _module(self.package, self.parquet).parquet_pieces(
            content, options, origin
        )
        return pieces

    def reconcile(
        self, parsed: "ParsedRows", zone: str | None, cluster: str | None
    ) -> "ParseReport":
        """Join the rows of all files into one table. `cluster` names rows that name none."""
        table: ParseReport = _module(self.package, "reconcile").reconcile(parsed, zone, cluster)
        return table


@cache
def _module(package: str, name: str) -> ModuleType:
    return import_module(f"logparse.{package}.{name}")


def _may_hold_causes(content: "Content") -> bool:
    return b'"why"' in content.start[:SAMPLE_BYTES]


def _may_hold_events(content: "Content") -> bool:
    return b'"event"' in content.start[:SAMPLE_BYTES]


def _may_hold_accounts(content: "Content") -> bool:
    return b'"slurm"' in content.start[:SAMPLE_BYTES]


def _may_hold_gpus(content: "Content") -> bool:
    columns = " ".join(content.options.columns).encode(errors="replace")
    return bool(_GPU_SIGN.search((content.start[:SAMPLE_BYTES] + columns).lower()))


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
        sign=_may_hold_causes,
        reads_binary=True,
    ),
    EVENTS: Kind(
        "events",
        order=1,
        formats=("reader",),
        sign=_may_hold_events,
        reads_binary=True,
    ),
    ACCOUNTS: Kind("accounts", order=1, formats=("reader",), sign=_may_hold_accounts),
    GPUS: Kind(
        "gpus",
        order=3,
        formats=("collected", "documents", "smi_table", "tables"),
        sign=_may_hold_gpus,
        parquet="tables",
        parquet_sign=b"username",
    ),
}
