"""An account's statement: one HTML file, and its runs as CSV."""

import hashlib
import io
import re

import msgspec
import polars as pl

from clusteruse import words
from clusteruse.fields import METRICS
from clusteruse.questions.charges import Bill, Statement
from clusteruse.render.files import write_table
from clusteruse.render.templates import template

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]{1,60}")
_RECORD = re.compile(rb'<script type="application/json" id="record">(.*?)</script>')


class Record(msgspec.Struct, frozen=True):
    """What a written statement keeps of itself, so that a later one can say what changed."""

    account: str | None
    revision: int
    digest: str  # of the statement as it is with no earlier one
    runs_digest: str
    billed: float | None
    users: dict[str, float | None]
    caveats: list[str]
    earlier_billed: float | None = None
    changes: list[str] = []


def record_in(page: bytes) -> Record | None:
    try:
        found = _RECORD.search(page)
        return msgspec.json.decode(found[1], type=Record) if found else None
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def safe_name(name: str | None, *, marked: bool = False) -> str:
    """A name for use in a file's. One that must change is marked with a hash, to stay distinct."""
    if name is None:
        return "no.account"
    if _PLAIN_NAME.fullmatch(name) and not marked:
        return name
    letters = "_".join(_PLAIN_NAME.findall(name))[:40]
    return f"{letters}~{digest(name.encode(errors='replace'))[:10]}"


def file_stem(bill: Bill, account: str | None, *, marked: bool = False) -> str:
    return f"statement-{bill.month}-{safe_name(account, marked=marked)}{cluster_mark(bill)}"


def workbook_name(bill: Bill) -> str:
    return f"charges-{bill.month}{cluster_mark(bill)}.xlsx"


def cluster_mark(bill: Bill) -> str:
    """Keeps the files of clusters that are billed apart from replacing one another."""
    settings = bill.datasets[0].settings
    is_whole = len(bill.held[0].clusters) == len(bill.datasets[0].runs().jobs.spans)
    if len(bill.datasets) > 1 or (is_whole and not settings.is_named):
        return ""
    name = settings.cluster if is_whole else settings.full_name("+".join(bill.clusters))
    return f"@{safe_name(name or '')}"


def runs_csv(runs: pl.DataFrame) -> bytes:
    write_table(runs, "csv", out := io.BytesIO())
    return out.getvalue()


def render_statement(statement: Statement, record: Record | None = None) -> bytes:
    """It has no date of issue, so that the same logs give the same bytes."""
    bill = statement.bill
    page = template(
        "statement.html",
        words.name,
        words.percent,
        words.count,
        words.joined,
        words.printable,
        exact,
    ).render(
        statement=statement,
        bill=bill,
        total=statement.total,
        charging=bill.charging,
        hours=[METRICS[key] for key in bill.hours],
        factors=_factors(statement),
        record=record,
        kept=record and msgspec.to_builtins(record),
        synthetic=any(dataset.is_synthetic for dataset in bill.datasets),
        anonymized=bill.datasets[0].settings.anonymize,
    )
    return page.encode(errors="replace")


def _factors(statement: Statement) -> list[str]:
    """The QOS factors that were applied, in words."""
    applied = set(statement.lines["qos_factor"]) - {1.0}
    factors = statement.bill.charging.qos_factors.items()
    return [f"{exact(factor)} for {qos}" for qos, factor in factors if factor in applied]


def exact(price: float) -> str:
    """A price with all its decimals, since a reader multiplies by it."""
    return f"{price:,.10f}".rstrip("0").rstrip(".")
