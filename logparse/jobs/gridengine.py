"""Grid Engine accounting: colon-separated lines, and Open Cluster Scheduler's JSON lines."""

import re
from dataclasses import dataclass

import polars as pl

from logparse.batch import STEP, Batch, Content, Pieces, Text
from logparse.jobs.records import FINISHED, JobFormat, job_batch
from logparse.lines import (
    LineBatch,
    count,
    mostly,
    number,
    opening_lines,
    seconds,
    size,
    sound_lines,
    unless,
    whole_lines,
)
from logparse.plausible import FAR_TOO_SHORT_SECONDS
from logparse.problems import WARNING, first_true, problems
from logparse.times import from_epoch

_WORD, _WHOLE, _REAL = "[^:]*", "[0-9]+", "[-+.0-9e]+"
# A number first would be the time that the reporting file puts before such a line.
_BEFORE_NAME = f"(?:[0-9]*[^:0-9]{_WORD})?:(?:{_WORD}:){{3}}"
# Only a job's name and its category may hold colons, so runs of numbers fix each place.
_BEFORE_CATEGORY = (
    f"{_WHOLE}:{_WORD}:-?{_WHOLE}:(?:{_WHOLE}:){{4}}-?{_WHOLE}:(?:{_REAL}:){{18}}"
    f"(?:{_WORD}:){{3}}{_WHOLE}:-?{_WHOLE}:(?:{_REAL}:){{3}}"
)
_AFTER_CATEGORY = f"{_REAL}:(?:{_WORD}[A-Za-z]{_WORD})?:{_REAL}(?::{_WHOLE}:{_WHOLE}(?::.*)?)?"
_PLAIN = f"^{_BEFORE_NAME}{_WORD}:{_BEFORE_CATEGORY}{_WORD}:{_AFTER_CATEGORY} *$"
_WITH_COLONS = f"^({_BEFORE_NAME})(.*?)(:{_BEFORE_CATEGORY})(.*?)(:{_AFTER_CATEGORY}) *$"
_COLON = "\x1f"  # stands for one inside a field
_CLASSIC_FIELDS = 45
_FAILED_CODES = [*range(39), 100]
# Each value's place in a line, from 1, and its key in JSON.
_FIELDS = {
    "queue": (1, "qname"),
    "hosts": (2, "hostname"),  # of a parallel job, only the first
    "group": (3, "group"),
    "user": (4, "owner"),
    "name": (5, "job_name"),
    "job": (6, "job_number"),
    "account": (7, "account"),
    "submit": (9, "submission_time"),
    "start": (10, "start_time"),
    "end": (11, "end_time"),
    "failed": (12, "failed"),
    "exit": (13, "exit_status"),
    "ran": (14, "ru_wallclock"),
    "project": (32, "project"),
    "slots": (35, "slots"),
    "task": (36, "task_number"),
    "cpu": (37, "cpu"),
    "category": (40, "category"),
    "part": (42, "pe_task_?id"),
    "virtual": (43, "maxvmem"),
    "reservation": (44, "arid"),
    "deleter": (47, "deleted_by"),  # these two are Univa's
    "resident": (48, "maxrss"),
}
_JSON_TEXT = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_JSON_PAIR = rf'"[^"\\]*": ?(?:{_JSON_TEXT}|[-+.0-9a-zE]+)'
_JSON_FLAT = rf"\{{(?:{_JSON_PAIR}(?:, ?)?)*\}}"
_JSON_USAGE = rf'"usage": ?\{{(?:(?:"[^"\\]*": ?{_JSON_FLAT}|{_JSON_PAIR})(?:, ?)?)*\}}'
_JSON = rf'^\{{"job_number": ?[0-9]+, ?(?:{_JSON_PAIR}, ?)*{_JSON_USAGE}(?:, ?{_JSON_PAIR})*\}} *$'
_UNITS = {"": 1.0} | {
    unit: base ** (power + 1.0)
    for units, base in (("kmgt", 1000), ("KMGT", 1024))
    for power, unit in enumerate(units)
}

_text = pl.col("text")


def pieces(content: Content) -> Pieces | None:
    lines = opening_lines(content.start)
    if mostly(lines, lambda line: line.startswith('{"job_number":') and '"qname":' in line):
        whole = whole_lines(content.blocks, lambda line: line.endswith("}"))
        return ((GridEngineFormat(json=True), block) for block in whole)
    if not mostly(lines, _field_count):
        return None
    # Univa's added fields vary with its version, so the file shows how many make a line whole.
    fields = max(_CLASSIC_FIELDS, *map(_field_count, lines))
    whole = whole_lines(
        content.blocks, lambda line: _field_count(line) >= fields and line[-1] != ":"
    )
    return ((GridEngineFormat(), block) for block in whole)


def _field_count(line: str) -> int:
    """The number of fields in a line; 0 if it is no record."""
    match = line.count(":") >= 42 and re.match(_WITH_COLONS, line)
    return 40 + match[5].count(":") if match else 0


@dataclass(frozen=True)
class GridEngineFormat(JobFormat):
    json: bool = False

    def parse(self, text: Text) -> Batch:
        lines = sound_lines(text)
        rows = _json_fields(lines) if self.json else _colon_fields(lines)
        rows = _without_parts(rows, lines)
        failed = count(pl.col("failed"))
        reason = pl.format("failed code {} is not known; counted as FAILED", failed)
        lines.warn_once(rows, pl.when(~failed.is_in(_FAILED_CODES)).then(reason))
        return job_batch(_records(rows), lines)


def _colon_fields(lines: LineBatch) -> pl.DataFrame:
    odd = pl.when(~_text.str.contains(_PLAIN)).then(_text)
    rows = lines.rows.with_columns(parts=odd.str.extract_groups(_WITH_COLONS), odd=odd)
    parts = [pl.col("parts").struct[index] for index in range(5)]
    for free in (1, 3):
        parts[free] = parts[free].str.replace_all(":", _COLON, literal=True)
    rows = rows.with_columns(
        plain=pl.when(pl.col("odd").is_null()).then(_text).otherwise(pl.concat_str(parts))
    )
    unread, colons = pl.col("plain").is_null(), pl.col("odd").str.count_matches(":", literal=True)
    twice = _text.str.contains(f":{_BEFORE_CATEGORY}.*:{_BEFORE_CATEGORY}")
    faults = {
        "too few fields for Grid Engine accounting": unread & (colons < 42),
        "text where Grid Engine has a number: the fields may be shifted": unread,
        "two lines run together": twice,
    }
    rows = lines.reject(rows, first_true(faults))
    # The colon might as well belong to the group or the owner, so the choice is told.
    ambiguous = rows.filter(pl.col("parts").struct[1].str.contains(":", literal=True))
    lines.listed.append(
        problems(ambiguous, WARNING, "an extra colon, taken as part of the job's name")
    )
    rows = rows.select("line", "piece", cells=pl.col("plain").str.split(":"))
    return rows.select(
        "line",
        "piece",
        **{
            name: pl.col("cells").list.get(place - 1, null_on_oob=True)
            for name, (place, _) in _FIELDS.items()
        },
    ).with_columns(pl.col("name", "category").str.replace_all(_COLON, ":", literal=True))


def _json_fields(lines: LineBatch) -> pl.DataFrame:
    fault = first_true({"not a whole JSON accounting record": ~_text.str.contains(_JSON)})

    def value(key: str) -> pl.Expr:
        # A quote inside a string has a backslash before it, so no string can hold such a key.
        token = _text.str.extract(rf'[{{,] ?"{key}": ?({_JSON_TEXT}|[-+.0-9eE]+)')
        escaped = pl.when(token.str.contains("\\", literal=True)).then(token)
        return pl.coalesce(escaped.str.json_path_match("$"), token.str.strip_chars('"'))

    values = {name: value(key) for name, (_, key) in _FIELDS.items()}
    return lines.reject(lines.rows, fault).select("line", "piece", **values)


def _without_parts(rows: pl.DataFrame, lines: LineBatch) -> pl.DataFrame:
    """Fold the lines of a parallel job's tasks, which precede the job's own, into its CPU time."""
    is_part = unless(pl.col("part"), "NONE").is_not_null()
    rows = rows.with_columns(number(pl.col(name)) for name in ("cpu", "virtual", "resident"))
    rows = rows.with_columns(unless(pl.col("hosts"), "NONE", "UNKNOWN").alias("hosts"))
    if not rows.select(is_part.any()).item():
        return rows
    job = ("piece", "job", "task")
    rows = rows.with_columns(run=(~is_part).cum_sum(reverse=True).over(job))
    alone = pl.len().over(*job, "run") == 1
    rows = rows.with_columns(
        pl.col("cpu").sum().over(*job, "run"),
        pl.when(alone).then(pl.col("virtual", "resident")),
        # The job's own line comes last, and its host goes first.
        pl.col("hosts").reverse().unique(maintain_order=True).str.join(",").over(*job, "run"),
    )
    return lines.pass_over(rows, is_part, STEP)


def _epoch(name: str) -> pl.Expr:
    """Read an epoch in seconds, Univa's milliseconds or Open Cluster Scheduler's microseconds."""
    value = number(pl.col(name))
    scale = pl.when(value > 1e14).then(1e6).when(value > 1e11).then(1e3).otherwise(1)
    return from_epoch(value / scale).alias(name)


def _asked(*resources: str) -> pl.Expr:
    category = pl.col("category")
    return pl.coalesce(category.str.extract(f"(?:-l |,){name}=([^, ]+)") for name in resources)


def _records(rows: pl.DataFrame) -> pl.DataFrame:
    task, cores = pl.col("task"), pl.col("cores")
    rows = rows.with_columns(
        *map(_epoch, ("submit", "start", "end")),
        *(count(pl.col(name)) for name in ("failed", "exit")),
        *(unless(pl.col(name), "NONE", "UNKNOWN") for name in ("user", "group", "queue")),
        name=unless(pl.col("name")),
        id=pl.when(count(task) > 0).then(pl.format("{}.{}", "job", task)).otherwise("job"),
        account=pl.coalesce(unless(pl.col("project"), "NONE"), unless(pl.col("account"), "sge")),
        cores=count(pl.col("slots")),
        time_limit=seconds(_asked("h_rt", "s_rt")),
        per_slot=size(_asked("m_mem_free", "h_rss", "mem_free", "h_vmem", "h_data"), _UNITS),
        gpus=count(number(_asked("gpu", "gpus", "ngpus"))),
        gpu_type=_asked("gpu_type", "gpu_model"),
    )
    start, end = pl.col("start"), pl.col("end")
    # A job that failed to start may have no time at all, but lines are written as jobs end.
    timeless = pl.all_horizontal(pl.col("submit", "start", "end").is_null())
    nearby = end.forward_fill().backward_fill().over("piece")
    used = pl.coalesce(pl.when(pl.col(name) > 0).then(name) for name in ("resident", "virtual"))
    # The two are the same, unless a clock was wrong at the start or at the end.
    ran, span = number(pl.col("ran")), (end - start).dt.total_seconds()
    return rows.with_columns(
        elapsed=pl.when(ran > 0, span - ran > FAR_TOO_SHORT_SECONDS).then(ran),
        end=pl.when(timeless).then(nearby).otherwise(end),
        phase=pl.lit(FINISHED),
        local=False,
        state=_state(),
        nodes=pl.when(start.is_not_null() & (cores == 1)).then(1),
        gpu_type=pl.when(pl.col("gpus") > 0).then("gpu_type"),
        cpu_seconds=pl.when(start.is_not_null()).then("cpu"),
        memory_requested=pl.col("per_slot") * cores,
        memory_used=used,
        exit_code=pl.when(start.is_not_null()).then(pl.col("exit").cast(pl.String)),
        hosts=pl.when(start.is_not_null()).then(unless(pl.col("hosts"))),
        reservation=unless(pl.col("reservation").str.strip_chars(" "), "0"),
    )


def _state() -> pl.Expr:
    """A run's state, by the `failed` codes of sge_status(5). 37 is any limit of qmaster's."""
    failed, exit = pl.col("failed"), pl.col("exit")
    ran = (pl.col("end") - pl.col("start")).dt.total_seconds()
    out_of_time = ran >= pl.col("time_limit")
    memory_limit = _asked("h_vmem", "h_rss", "m_mem_free").is_not_null()
    at_memory_limit = memory_limit & (pl.col("virtual") >= pl.col("per_slot") * pl.col("cores"))
    # The daemons name themselves here when they enforce a limit.
    deleter = pl.col("deleter").str
    states = {
        "COMPLETED": (failed == 0) & (exit == 0),
        "REQUEUED": failed.is_in([24, 25]),
        "CANCELLED": deleter.contains("@") & ~deleter.contains("^(?:execd|qmaster)@"),
        "NODE_FAIL": failed.is_in([21, 22]),  # its execution daemon lost it
        "OUT_OF_MEMORY": failed.is_in([37, 100]) & at_memory_limit & ~out_of_time.fill_null(False),
        "TIMEOUT": (((failed == 100) | (exit > 128)) & out_of_time)
        | ((failed == 37) & out_of_time.fill_null(True)),
    }
    return first_true(states).fill_null("FAILED")
