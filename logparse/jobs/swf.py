"""The Standard Workload Format: 18 numbers a job, with -1 for unknown, under `;` comments."""

import re
from dataclasses import dataclass
from itertools import pairwise
from zoneinfo import available_timezones

import polars as pl

from logparse import limits
from logparse.batch import MERGED, Batch, Content, Pieces, Text
from logparse.jobs.records import FINISHED, JobFormat, job_batch
from logparse.lines import count, mostly, number, opening_lines, sound_lines, whole_lines
from logparse.problems import WARNING, first_true, problems
from logparse.segment import Member
from logparse.times import since_1970

_FIELDS = (
    *("id", "submit", "wait", "run", "given", "cpu", "memory", "asked", "limit", "memory_asked"),
    *("status", "user", "group", "program", "queue", "partition", "preceding", "think"),
)
_NUMBER = r"-?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?"
_RECORD = rf"^(?:{_NUMBER}[ \t]+){{17}}{_NUMBER}(?:[ \t]|$)"
_LABEL = re.compile(
    rb"^;[ \t]*(Version|Computer|MaxJobs|MaxNodes|MaxProcs|UnixStartTime|Preemption"
    rb"|TimeZoneString):[ \t]*([\w/+-]*)",
    re.MULTILINE,
)
_STATES = {0: "FAILED", 1: "COMPLETED", 2: "REQUEUED", 3: "COMPLETED", 4: "FAILED", 5: "CANCELLED"}
_PARTS = [2, 3, 4]  # of a job that was stopped and resumed
_EPOCH = 3e8  # no trace is ten years long, so a later submit time is an epoch already


def pieces(content: Content) -> Pieces | None:
    start, blocks, _, _ = content
    lines = opening_lines(start, ";")
    if not mostly(lines, lambda line: re.match(_RECORD, line)):
        return None
    rows = [line.split() for line in lines if re.match(_RECORD, line)]
    header = {k.decode(): v.decode() for k, v in _LABEL.findall(start[: limits.LINE_BYTES])}
    if not header and not _look_like_jobs(rows):
        return None
    origin, cores = (
        int(value) if re.fullmatch("[0-9]{1,11}", value := header.get(label, "")) else None
        for label in ("UnixStartTime", "MaxProcs")
    )
    width = min(map(len, rows))
    zone = header.get("TimeZoneString")
    format = SwfFormat(
        zone=zone if zone and zone in available_timezones() else None,
        origin=origin or 0,
        cores=cores or None,
        extended=width > len(_FIELDS),
        measured=bool(header) or width == len(_FIELDS),
        parts_only=header.get("Preemption", "").lower() == "yes",
    )

    def is_whole(line: str) -> bool:
        return bool(re.match(_RECORD, line)) and len(line.split()) >= width

    return ((format, block) for block in whole_lines(blocks, is_whole))


def _look_like_jobs(rows: list[list[str]]) -> bool:
    """Whether the values of a table without a header are those of a job trace."""
    jobs = [dict(zip(_FIELDS, map(float, row), strict=False)) for row in rows]
    counts = ("id", "given", "asked", *_FIELDS[10:17])
    return (
        all(job[name].is_integer() and job[name] >= -1 for job in jobs for name in counts)
        and all(job["status"] <= 5 and job["submit"] >= 0 and -1 in job.values() for job in jobs)
        and any(job["given"] > 0 and job["run"] > 0 for job in jobs)
        and all(a["id"] < b["id"] and a["submit"] <= b["submit"] for a, b in pairwise(jobs))
    )


@dataclass(frozen=True)
class SwfFormat(JobFormat):
    origin: int
    cores: int | None
    extended: bool  # with fields after the 18
    # Variants with no header and fields of their own use other units for CPU time and memory.
    measured: bool
    parts_only: bool  # whether a job in parts lacks the line that sums them
    zone: str | None = None

    def describe(self, member: Member) -> None:
        super().describe(member)
        member.cores, member.zone, member.undated = self.cores, self.zone, not self.origin

    def parse(self, text: Text) -> Batch:
        lines = sound_lines(text, comments=";#")
        line, cells = pl.col("text"), pl.col("cells")
        rows = lines.rows.with_columns(cells=line.str.extract_all(r"[^ \t]+"))
        faults = {
            "fewer than 18 fields": cells.list.len() < len(_FIELDS),
            "more than the 18 fields of the first lines": (cells.list.len() > len(_FIELDS))
            & (not self.extended),
            "text where SWF has a number": ~line.str.contains(_RECORD),
        }
        rows = lines.reject(rows, first_true(faults)).select(
            "line",
            "piece",
            "text",
            **{name: number(cells.list.get(place)) for place, name in enumerate(_FIELDS)},
        )
        status = count(pl.col("status"))
        if not self.parts_only:
            rows = lines.pass_over(rows, status.is_in(_PARTS), MERGED)
        unknown = pl.format("status {} is not known; the state is left out", status)
        lines.warn_once(rows, pl.when(~status.is_in([-1, *_STATES])).then(unknown))
        rows = lines.reject(rows, first_true({"no submit time": pl.col("submit") < 0}))
        if not self.origin:
            undated = rows.filter(pl.col("piece").is_first_distinct(), pl.col("submit") < _EPOCH)
            reason = "no UnixStartTime in the header, so dates count from 1970"
            lines.listed.append(problems(undated, WARNING, reason))
        return job_batch(self._records(rows), lines)

    def _records(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.select(
            "line", *(pl.when(pl.col(name) >= 0).then(name) for name in _FIELDS)
        ).with_columns(pl.when(pl.col(name) > 0).then(name) for name in ("given", "asked", "limit"))
        submit, wait, run = pl.col("submit"), pl.col("wait"), pl.col("run")
        submit = (
            pl.when(submit >= max(_EPOCH, self.origin)).then(submit).otherwise(submit + self.origin)
        )
        ran = run.is_not_null() & (pl.col("given").is_not_null() | (run > 0))
        start = pl.when(ran).then(submit + wait.fill_null(0))
        cores = pl.when(ran).then("given").otherwise(pl.coalesce("asked", "given"))
        measured = pl.when(self.measured).then(cores)
        names = {
            name: pl.col(name).cast(pl.Int64, strict=False).cast(pl.String)
            for name in ("id", "user", "group", "queue")
        }
        return rows.select(
            "line",
            **names,
            account=names["group"],
            phase=pl.lit(FINISHED),
            state=count(pl.col("status")).replace_strict(_STATES, default=None),
            # Here, unlike in a scheduler's own log, 0 is a time.
            submit=since_1970(pl.when(wait.is_not_null() | ~ran).then(submit)),
            start=since_1970(start),
            end=since_1970(pl.when(ran).then(start + run).otherwise(submit + wait)),
            local=False,
            time_limit="limit",
            cores=count(cores),
            cpu_seconds=pl.when(ran).then(pl.col("cpu") * measured),
            memory_requested=pl.col("memory_asked") * measured * 1024,
            memory_used=pl.when(ran).then(pl.col("memory") * measured * 1024),
        )
