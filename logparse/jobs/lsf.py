"""LSF's lsb.acct: fields between spaces, text in quotes, and lists that follow their length."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from logparse import limits
from logparse.batch import INFORMATIONAL, Batch, Content, Pieces, Text
from logparse.jobs.records import CHANGE, FINISHED, RESIZING, JobFormat, job_batch
from logparse.limits import Damaged
from logparse.lines import (
    LineBatch,
    count,
    number,
    opening_lines,
    size,
    sound_lines,
    unless,
    whole_lines,
)
from logparse.problems import WARNING, first_true, problems
from logparse.times import from_epoch

_EVENT = r'"[A-Z][A-Z_0-9]+" "[0-9.]+" [0-9]+ '
_ACCOUNTING = re.compile(r'"(?:JOB_FINISH|JOB_RESIZE|EVENT_ADRSV_FINISH)" "[0-9.]+" [0-9]+ ')
_TEXT, _NUMBER = '"[^"]*(?:""[^"]*)*"', "-?[0-9][-+.0-9e]*"
_TOKEN = f'{_TEXT}|[^ "]+'
_T, _N = f" {_TEXT}", f" {_NUMBER}"
# JOB_FINISH as far as maxRSwap, which every version writes.
_SOUND = (
    f'^"JOB_FINISH"{_T}(?:{_N}){{9}}(?:{_T}){{11}}(?:{_N}(?:{_T})*){{2}}'
    f"{_N}{_N}{_T}{_T}(?:{_N}){{19}}{_T}{_T}{_N}{_N}{_T}{_T}{_N}{_N}{_N}((?: (?:{_TOKEN}))*) *$"
)
# Places from 0: in the record, and after the list of hosts that the job ran on.
_FIRST = {"end": 2, "job": 3, "asked": 6, "submit": 7, "begin": 8, "start": 10, "user": 11}
_FIRST |= {"queue": 12, "wanted": 22}
_LATER = {"status": 0, "name": 2, "user_cpu": 4, "system_cpu": 5, "account": 24, "index": 29}
_LATER |= {"memory": 30, "cause": 38, "exit": 25, "reservation": 34, "qos": 35}
# Past two lists of uneven items: runLimit, options3, avgMem, effectiveResReq, and cluster names.
_LIMITS = f" (-?[0-9]+){_N}{_N} ({_TEXT}){_T}{_N}{_T}{_N}{_N}(?: |$)"
# From there on: flow_id, acJobWaitTime, totalProvisionTime, outdir, and then runTime.
_RUN_TIME = f"{_LIMITS.removesuffix('(?: |$)')}{_T}{_N}{_N}{_T} ([0-9]+) "
# Its time, job, index, start, user, type and the last change; then the hosts held until now.
_RESIZE = (
    f'^"JOB_RESIZE"{_T} (?<end>[0-9]+) (?<job>[0-9]+) (?<index>[0-9]+){_N}{_N}{_T} [01]'
    f"(?: [0-9]{{9,10}}){{1,2}} (?<listed>[0-9]{{1,8}})(?<exec_hosts>(?:{_T})+) [0-9]"
)
# A record whose first line ends inside quotes, to the end of the line that closes them.
_BROKEN = re.compile(
    (
        rf'^(?={_EVENT})(?:[^"\n]*+"[^"\n]*+")*+(?=[^"\n]*+")'
        rf'(?:[^"\n]*+"(?:[^"\n]++|\n(?!{_EVENT}))*+")++[^"\n]*+(?:\n|\Z)'
    ).encode(),
    re.MULTILINE,
)
_DONE = 64
_CAUSES = {
    **dict.fromkeys([5, 6, 12], "TIMEOUT"),  # TERM_RUNLIMIT, _DEADLINE, _CPULIMIT
    **dict.fromkeys([8, 9, 13, 14, 15, 23, 27], "CANCELLED"),  # by command, or as an orphan
    **dict.fromkeys([1, 2, 3], "PREEMPTED"),  # TERM_PREEMPT, _WINDOW, _LOAD
    **dict.fromkeys([10, 11, 30, 31], "REQUEUED"),  # by command, or TERM_MC_RECALL, _RC_RECLAIM
    **dict.fromkeys([16, 20], "OUT_OF_MEMORY"),  # TERM_MEMLIMIT, _SWAP
    **dict.fromkeys([19, 26], "NODE_FAIL"),  # TERM_ZOMBIE, _REMOVE_HUNG_JOB
}
_LAST_CAUSE = 34  # the others up to this one are failures
_UNITS = {
    prefix + suffix: 1024.0 ** (power + 1)
    for power, prefix in enumerate("KMGT")
    for suffix in ("", "B")
}

_text, _cells = pl.col("text"), pl.col("cells")
_IS_JOB = _text.str.starts_with('"JOB_FINISH" ')
_IS_DONE = count(pl.col("status")) & _DONE > 0
_ID = pl.when(count(pl.col("index")) > 0).then(pl.format("{}[{}]", "job", "index")).otherwise("job")


def pieces(content: Content) -> Pieces | None:
    if not any(map(_ACCOUNTING.match, opening_lines(content.start)[:6])):
        return None
    whole = whole_lines(
        _records_on_one_line(content.blocks), lambda line: _is_whole(line, content.start)
    )
    return ((LsfFormat(), block) for block in whole)


def _is_whole(line: str, start: bytes) -> bool:
    """Whether a last line goes as far as another in the file. Versions add fields at the end."""
    if not line.startswith('"JOB_FINISH"'):
        return bool(re.match(_EVENT, line))
    others = start[: limits.LINE_BYTES].decode(errors="replace").split("\n")[:-1]
    newer = re.match(r'"JOB_FINISH" "(?:9|[1-9][0-9])\.', line) is not None
    least = min(filter(None, map(_reach, others[:20])), default=(newer, 4 if newer else 8))
    return (reach := _reach(line)) is not None and reach >= least


def _reach(line: str) -> tuple[bool, int] | None:
    """Whether the line has its limits, and its fields after them, or else after maxRSwap."""
    if not (match := re.match(_SOUND, line)):
        return None
    later = re.search(_LIMITS, match[1])
    return bool(later), len(re.findall(_TOKEN, match[1][later.end() if later else 0 :]))


def _records_on_one_line(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Join each record whose command holds line breaks. Blank lines keep the numbering."""
    held = b""
    try:
        for block in blocks:
            block = held + block
            last = block.rfind(b'\n"JOB_FINISH" "') + 1
            is_open = block.count(b'"', last) % 2 and len(block) - last <= limits.JOB_LINE_BYTES
            block, held = (block[:last], block[last:]) if is_open else (block, b"")
            if block.count(b'\n"JOB_') + 1 < block.count(b"\n") or not block.endswith(b"\n"):
                block = _BROKEN.sub(_joined, block)
            if block:
                yield block
    except Damaged:
        yield held
        raise
    yield held


def _joined(match: re.Match[bytes]) -> bytes:
    record, breaks = match[0].removesuffix(b"\n").replace(b"\n", b";"), match[0].count(b"\n")
    return record + b"\n" * breaks if match[0].endswith(b"\n") else b"\n" * breaks + record


@dataclass(frozen=True)
class LsfFormat(JobFormat):
    def parse(self, text: Text) -> Batch:
        lines = sound_lines(text)
        faults = {
            "not an LSF accounting line": ~_text.str.contains(f"^{_EVENT}"),
            "two lines run together": _text.str.contains('."JOB_FINISH" "[0-9]'),
            "fields are missing or out of place": _IS_JOB & ~_text.str.contains(_SOUND),
        }
        rows = lines.reject(lines.rows, first_true(faults))
        resizes, rows = _resizes(rows.filter(~_IS_JOB), lines), _fields(rows.filter(_IS_JOB), lines)
        cause = count(pl.col("cause"))
        reason = pl.format("exit reason {} is not known; counted as FAILED", cause)
        lines.warn_once(rows.filter(~_IS_DONE), pl.when(cause > _LAST_CAUSE).then(reason))
        return job_batch(
            pl.concat([_records(rows), resizes], how="diagonal_relaxed").sort("line"), lines
        )


def _resizes(others: pl.DataFrame, lines: LineBatch) -> pl.DataFrame:
    """The records of the lines that are no JOB_FINISH."""
    event, hosts = _text.str.extract('^"([^"]*)"'), pl.col("exec_hosts")
    unknown = ~event.is_in(["JOB_RESIZE", "EVENT_ADRSV_FINISH"])
    lines.warn_once(
        others.filter(unknown), pl.format("record type {} is not known; passed over", event)
    )
    rows = others.select("line", "text", found=_text.str.extract_groups(_RESIZE)).unnest("found")
    rows = rows.with_columns(hosts.str.extract_all(_TEXT))
    unread = hosts.list.len().ne_missing(count(pl.col("listed"))) | hosts.is_null()
    reason = "cannot read this JOB_RESIZE, so its job counts at its last size throughout"
    lines.listed.append(problems(rows.filter(unread, event == "JOB_RESIZE"), WARNING, reason))
    cores, names = _slots_and_names(hosts)
    return lines.pass_over(rows, unread, INFORMATIONAL).select(
        "line",
        id=_ID,
        phase=pl.lit(CHANGE),
        state=pl.lit(RESIZING),
        end=from_epoch(number(pl.col("end"))),
        local=False,
        cores=cores,
        nodes=count(names.list.len()),
    )


def _slots_and_names(hosts: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """Count the slots, and list each host once. LSF has it once for each slot, or as 16*host."""
    host = pl.element().str.strip_chars('"')
    slots = count(host.str.splitn("*", 2).struct[0]).cast(pl.Int64)
    slots = pl.when(host.str.contains("*", literal=True)).then(slots).otherwise(1)
    names = hosts.list.eval(host.str.replace(r"^[0-9]+\*", ""))
    return count(hosts.list.eval(slots).list.sum()), names.list.unique(maintain_order=True)


def _fields(rows: pl.DataFrame, lines: LineBatch) -> pl.DataFrame:
    rows = rows.with_columns(cells=_text.str.extract_all(_TOKEN))

    def cell(place: int | pl.Expr) -> pl.Expr:
        return _cells.list.get(place, null_on_oob=True)

    rows = rows.with_columns(**{name: cell(place) for name, place in _FIRST.items()})
    first_host = count(pl.col("wanted")).cast(pl.Int64) + _FIRST["wanted"] + 2
    rows = rows.with_columns(first_host=first_host, listed=count(cell(first_host - 1)))
    after = pl.col("first_host") + pl.col("listed")
    rows = rows.with_columns(
        **{name: cell(after + place) for name, place in _LATER.items()}, factor=cell(after + 1)
    )
    in_place = (
        count(pl.col("status")).is_not_null()
        & number(pl.col("factor")).is_not_null()
        & pl.col("name").str.starts_with('"')
        & (pl.col("listed") >= 0)
    )
    fault = {"a list of hosts is not as long as its count": ~in_place.fill_null(False)}
    rows = lines.reject(rows, first_true(fault))
    closing = _text.str.extract(_LIMITS, 0).str.extract_all(_TOKEN).list
    return rows.with_columns(
        exec_hosts=_cells.list.slice("first_host", "listed"),
        run_time=_text.str.extract(_RUN_TIME, 3),
        limit=closing.get(0, null_on_oob=True),
        resources=closing.get(3, null_on_oob=True),
    ).drop("cells", "text")


def _unquoted(name: str) -> pl.Expr:
    return pl.col(name).str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True)


def _reserved(resource: str) -> tuple[pl.Expr, pl.Expr]:
    """A reservation's amount as text, and how many times the job has it where that is said."""
    resources = pl.col("resources")
    # Several sections, or alternatives, do not tell what the job as a whole got.
    simple = ~resources.str.contains(r"rusage\[.*rusage\[|rusage\[[^\]]*\|\||\{")
    pattern = rf"rusage\[(?:[^\]]*[:, ])?{resource}=([0-9.]+[A-Z]*)(?:/([a-z]+))?"
    groups = pl.when(simple).then(resources).str.extract_groups(pattern).struct
    times = pl.when(groups[1] == "job").then(1).when(groups[1] == "host").then("nodes")
    return groups[0], times.when(groups[1] == "task").then("cores")


def _records(rows: pl.DataFrame) -> pl.DataFrame:
    start, (slots, names) = pl.col("start"), _slots_and_names(pl.col("exec_hosts"))
    rows = rows.with_columns(
        from_epoch(number(pl.col(name))).alias(name) for name in ("submit", "begin", "start", "end")
    )
    placed = start.is_not_null() & (pl.col("listed") > 0)
    rows = rows.with_columns(
        cores=pl.when(placed).then(slots).otherwise(count(pl.col("asked"))),
        names=pl.when(placed).then(names),
    )
    rows = rows.with_columns(
        nodes=count(pl.col("names").list.len()), hosts=unless(pl.col("names").list.join(","))
    )
    # It leaves out the time suspended, and otherwise differs by no more than start-up takes.
    ran = number(pl.col("run_time"))
    suspended = ran.is_between(1, (pl.col("end") - start).dt.total_seconds() - 60)
    user_cpu, system_cpu = number(pl.col("user_cpu")), number(pl.col("system_cpu"))
    limit, memory = number(pl.col("limit")), number(pl.col("memory"))
    (gpus, gpu_times), (asked, asked_times) = _reserved("ngpus_physical"), _reserved("mem")
    cause = count(pl.col("cause")).replace_strict(_CAUSES, default="FAILED")
    return rows.with_columns(
        *(
            unless(_unquoted(name)).alias(name)
            for name in ("user", "queue", "name", "qos", "reservation")
        ),
        exit_code=pl.when(start.is_not_null()).then(count(pl.col("exit")).cast(pl.String)),
        account=unless(_unquoted("account"), "default"),
        id=_ID,
        elapsed=pl.when(suspended).then(ran),
        eligible=pl.when(pl.col("begin").is_between("submit", "start")).then("begin"),
        phase=pl.lit(FINISHED),
        local=False,
        state=pl.when(_IS_DONE).then(pl.lit("COMPLETED")).otherwise(cause),
        time_limit=pl.when(limit > 0).then(limit),
        cpu_seconds=pl.when(start.is_not_null(), user_cpu >= 0, system_cpu >= 0).then(
            user_cpu + system_cpu
        ),
        memory_used=pl.when(memory > 0).then(memory * 1024),
        # Without a unit and a scope, what memory is asked depends on the site's settings.
        memory_requested=size(asked, _UNITS)
        * pl.coalesce(asked_times, pl.when(pl.col("cores") == 1).then(1)),
        gpus=count(number(gpus) * pl.coalesce(gpu_times, "nodes")),
    )
