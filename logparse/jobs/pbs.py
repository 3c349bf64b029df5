"""PBS Pro, OpenPBS and Torque accounting logs: which of a job's lines make records.

A line is `date time;type;id;message`. pbs_message.py reads the message.
"""

import re
from dataclasses import dataclass
from functools import cache

import polars as pl

from logparse.batch import INFORMATIONAL, MERGED, Batch, Content, Pieces, Text
from logparse.jobs import pbs_message, records
from logparse.jobs.mapping import Fields
from logparse.jobs.records import FINISHED, RUNNING, WAITING, JobFormat, job_batch
from logparse.lines import (
    LineBatch,
    mostly,
    opening_lines,
    seconds,
    sound_lines,
    unless,
    whole_lines,
)
from logparse.problems import WARNING, first_true, problems
from logparse.times import from_epoch

_HEAD = "[0-9]{2}/[0-9]{2}/[0-9]{4} [0-9]{2}:[0-9]{2}:[0-9]{2};[A-Za-z];"
_RECORD = re.compile(f"{_HEAD}[^;]*;")
_DURATION = r"\d+:\d\d:\d\d"
# What each type of line ends in. Torque, which writes no project, has no run_count.
_RUN_ENDING = rf".* run_count=\d+|(?!.* project=).* resources_used\.walltime={_DURATION}"
_ASKED_ENDING = rf".* Resource_List\.walltime={_DURATION}"
_ENDINGS = {
    "E": _RUN_ENDING,
    "R": _RUN_ENDING,
    "S": rf".* resource_assigned\.\w+=\w+|(?!.* project=){_ASKED_ENDING}",
    "Q": _ASKED_ENDING,
    **dict.fromkeys("rCT", ".*"),
    **dict.fromkeys("ze", rf".* resources_used\.walltime={_DURATION}"),
    **dict.fromkeys("cs", r".* resource_assigned\.\w+=\w+|.* run_count=\d+"),
}
_CHANGES = {
    "z": records.SUSPENDED,
    "r": records.RESUMED,
    "C": records.CHECKPOINTED,
    "T": records.RESTARTED,
    "c": records.RESIZED,  # nodes were released
    "s": records.RESIZED,  # spare nodes were pruned
    "e": records.LAST_SIZE,
    "a": records.NEW_LIMIT,
}
_TYPES = pl.Enum([*"ERSQDAMu", *_CHANGES])
_OF_NO_JOB = "UYBFKkLPp"  # reservations, licences and the provisioning of nodes
_USED = ("cpu_seconds", "energy_joules")  # which may go on counting from one attempt to the next
_STAMP_BYTES = 19
_HEAD_BYTES = 40  # enough to reach the dot before the server's name
_ZONE_STEP, _FARTHEST_ZONE = 900, 14 * 3600

_type, _line, _text, _job = pl.col("type"), pl.col("line"), pl.col("text"), pl.col("job")
_ENDED = (_type == "E") | (_type == "R")
_LEFT = (_type == "D") | (_type == "A") | (_type == "M")  # deleted, aborted, moved away
_STAMP = (
    _text.str.head(_STAMP_BYTES)
    .str.to_datetime("%m/%d/%Y %H:%M:%S", strict=False)
    .dt.epoch("s")
    .cast(pl.Float64)
)


def pieces(content: Content) -> Pieces | None:
    if not mostly(opening_lines(content.start), _RECORD.match):
        return None
    format = PbsFormat(content.options.fields)
    return ((format, block) for block in whole_lines(content.blocks, _is_whole))


def _is_whole(line: str) -> bool:
    return bool(_RECORD.match(line) and re.fullmatch(_ENDINGS.get(line[20], ".*[^;]"), line))


@dataclass(frozen=True)
class PbsFormat(JobFormat):
    fields: Fields = ()

    def parse(self, text: Text) -> Batch:
        lines = sound_lines(text)
        events, changes = _apart(_events(lines), lines)
        rows = _with_held_cores(_current(events, changes, lines), events, changes)
        rows = lines.reject(pbs_message.fields(rows, self.fields), pbs_message.fault())
        rows = _with_stamps(pbs_message.values(rows, lines), events, lines)
        lines.warn_once(rows, pbs_message.unknown_exit())
        rows = _records(_later_attempts(rows, changes), lines)
        if changes.height:
            both = [rows, _change_records(changes, lines, self.fields)]
            rows = pl.concat(both, how="diagonal_relaxed").sort("line")
        return job_batch(rows, lines)


def _events(lines: LineBatch) -> pl.DataFrame:
    """The lines that say something of a job, with `type`, `id`, and a number for the `job`."""
    # Most lines are soon outdated, so bytes at fixed places judge them, which is quicker by far.
    rows = lines.rows.with_columns(
        head=_text.cast(pl.Binary).bin.slice(_STAMP_BYTES, _HEAD_BYTES),
        semicolons=_text.str.count_matches(";", literal=True),
    )
    rows = lines.reject(rows, _line_fault()).select("line", "piece", "text", *_type_and_id())
    if rows["type"].has_nulls():
        letter = _text.str.slice(_STAMP_BYTES + 1, 1)
        unknown = rows.filter(_type.is_null()).filter(~letter.is_in(list(_OF_NO_JOB)))
        lines.warn_once(unknown, pl.format("record type {} is not known; passed over", letter))
    is_parent = pl.col("id").str.ends_with("[]")
    rows = lines.pass_over(rows, _type.is_null() | is_parent, INFORMATIONAL)
    return rows.with_columns(job=_line.first().over("piece", "id"))


def _apart(events: pl.DataFrame, lines: LineBatch) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The lines that queue, start or end a job, and those that change what it holds."""
    is_change = _type.is_in([*_CHANGES, "u"])
    changes = lines.pass_over(events.filter(is_change), _type == "u", MERGED)  # as the c after it
    goes_on = _text.str.contains(r";Checkpointed *$")  # in Torque
    no_limit = ~_text.str.contains(r"[; ]Resource_List\.walltime=[0-9]")
    idle = ((_type == "C") & goes_on) | ((_type == "a") & no_limit)
    return events.filter(~is_change), lines.pass_over(changes, idle, INFORMATIONAL)


def _change_records(changes: pl.DataFrame, lines: LineBatch, fields: Fields) -> pl.DataFrame:
    """Make records of changes, timed by their stamps. Any file may show the zone later."""
    rows = pbs_message.values(
        pbs_message.fields(changes.with_columns(message=_text), fields), lines
    )
    rows = lines.reject(rows, first_true({"cannot read the date and time": _STAMP.is_null()}))
    released = _text.str.extract("[; ]resources_released=([^ ]+)")
    held = {
        name: pl.when(_type == "z").then(pbs_message.in_vnodes(released, key)).otherwise(name)
        for name, key in (("cores", "ncpus"), ("gpus", "ngpus"))
    }
    return rows.select(
        *("line", "nodes", "walltime"),
        **held,
        id=unless(pl.col("id")),
        phase=pl.lit(records.CHANGE),
        state=_type.cast(pl.String).replace_strict(_CHANGES),
        end=from_epoch(_STAMP),
        local=True,
        time_limit=seconds(_text.str.extract(r"[; ]Resource_List\.walltime=([^ ]+)")),
    )


@cache
def _line_fault() -> pl.Expr:
    head, semicolons = pl.col("head").bin, pl.col("semicolons")
    typed = head.starts_with(b";") & head.get(2, null_on_oob=True).eq_missing(ord(";"))
    glued = pl.when(semicolons > 3).then(_text).str.contains(f".{_HEAD}")
    return first_true(
        {"not a PBS accounting line": ~typed | (semicolons < 3), "two lines run together": glued}
    )


@cache
def _type_and_id() -> list[pl.Expr]:
    head = pl.col("head").bin
    letters = {ord(letter): letter for letter in _TYPES.categories}
    end = head.find(b".").fill_null(_HEAD_BYTES).cast(pl.Int32)
    dotless = head.slice(3, (end - 3).clip(0)).bin
    id = dotless.head(dotless.find(b";").fill_null(_HEAD_BYTES)).cast(pl.String, strict=False)
    type = head.get(1).replace_strict(letters, default=None, return_dtype=_TYPES)
    return [type.alias("type"), id.alias("id")]


def _current(events: pl.DataFrame, changes: pl.DataFrame, lines: LineBatch) -> pl.DataFrame:
    """Keep the lines that no other line of the job outdates, with what the others add."""

    def last(test: pl.Expr) -> pl.Expr:
        return pl.when(test).then(_line)

    jobs = (
        events.select(
            "job",
            ran=last(_ENDED | (_type == "S")),
            ended=last(_ENDED),
            first_start=-last(_type == "S").cast(pl.Int64),
            last_start=last(_type == "S"),
            queued=last(_type == "Q"),
            left=last(_LEFT),
            deleted=last(_type == "D"),
        )
        .group_by("job")
        .max()
    )
    rows = events.join(jobs, on="job", maintain_order="left")
    ran, queued, left = pl.col("ran"), pl.col("queued"), pl.col("left")
    # A job that is deleted or aborted while it runs has an E to come, unless its node is lost.
    stopped = _LEFT & (_line > ran) & (ran > pl.col("ended")).fill_null(True)
    current = _ENDED | stopped | (_line == pl.coalesce(ran, pl.max_horizontal(queued, left)))
    # The start of a run that changed says what it held first, and one that has no end is lost.
    current |= (_type == "S") & _job.is_in(changes["job"].implode())
    again = rows.filter(pl.col("last_start") > -pl.col("first_start"), _ENDED | (_type == "S"))
    if again.height:
        unended = again.filter(_type == "S", _type.shift(-1).over("job") == "S")
        current |= _line.is_in(unended["line"].implode())
    # Leaving the queue is told without the job's details, and so is a rerun in older Torque.
    has_keys = pl.when(_type == "R").then(_text).cast(pl.Binary).bin.contains(b"=")
    rows = lines.pass_over(rows, ~current.fill_null(False), MERGED)
    rows = rows.with_columns(message=_text, bare=has_keys.eq_missing(False))
    bare = pl.col("bare")
    if not rows.select((_LEFT | bare).any()).item():
        return rows.with_columns(borrowed=False, lost=False)
    lender: pl.Expr = pl.when(_LEFT).then(queued)
    lost = pl.lit(False)
    if rows.select(bare.any()).item():
        runs = events.filter(_ENDED | (_type == "S"))
        before = runs.select("line", started=last(_type == "S").shift().over("job"))
        rows = rows.join(before, on="line", how="left", maintain_order="left")
        lender = pl.when(bare).then("started").otherwise(lender)
        lost = bare & pl.col("started").is_null()
        reason = "a rerun with no times: its attempt counts only if another file has its S line"
        lines.listed.append(problems(rows.filter(lost), WARNING, reason))
    lenders = rows.select(lender).to_series()
    places = events["line"].search_sorted(lenders).set(lenders.is_null(), None)
    lent = events["text"].gather(places)
    return rows.with_columns(message=pl.coalesce(lent, _text), borrowed=_LEFT | bare, lost=lost)


def _with_held_cores(
    rows: pl.DataFrame, events: pl.DataFrame, changes: pl.DataFrame
) -> pl.DataFrame:
    """Add the text of each run's held cores, which only its S line has."""
    runs = events["line", "job", "type"].filter(_ENDED | (_type == "S")).sort("job", "line")
    follows = (_job.shift() == _job) & (_type.shift() == "S")
    opening = pl.when(_type == "S").then(_line).when(follows).then(_line.shift())
    # What a job held at its start says nothing of it once it has given up nodes.
    resized = changes.filter(_type.is_in([*"cse"]))["job"].implode()
    runs = runs.select("line", opening=pl.when(~_job.is_in(resized)).then(opening))
    openings = rows[["line"]].join(runs, on="line", how="left", maintain_order="left")["opening"]
    places = events["line"].search_sorted(openings).set(openings.is_null(), None)
    return rows.with_columns(
        held_cores=pbs_message.held_cores(pl.lit(events["text"].gather(places)))
    )


def _with_stamps(rows: pl.DataFrame, events: pl.DataFrame, lines: LineBatch) -> pl.DataFrame:
    """Give a line that has no epoch the time of its stamp, in the zone of the nearest that has."""
    borrowed, stamp, offset = pl.col("borrowed"), pl.col("stamp"), pl.col("offset")
    only_queue = (_type == "Q") & pl.col("submit").is_null()
    narrow = rows["line", "piece", "text"].filter(rows.select(borrowed | only_queue).to_series())
    wanting = narrow.select("line", "piece", stamp=_STAMP)
    epoch = pl.when(~borrowed).then(pl.coalesce("end", "start"))
    rows = rows.with_columns(stamp_offset=_STAMP - epoch)
    rows = rows.with_columns(_zone_offset(pl.col("stamp_offset")) / 60)
    if wanting.is_empty():
        return rows
    clues = rows.select("piece", stamp=_STAMP, epoch=epoch).drop_nulls()
    # Lines of the queue are many, so they are asked only where no run tells.
    if (silent := wanting.join(clues, on="piece", how="anti")).height:
        others = events.join(silent, on="piece", how="semi", maintain_order="left").filter(~_ENDED)
        clues = pl.concat(
            [clues, others.select("piece", stamp=_STAMP, epoch=pbs_message.own_time())]
        )
    clues = clues.with_columns(offset=_zone_offset(stamp - pl.col("epoch"))).drop_nulls("offset")
    clues = clues.sort("stamp", maintain_order=True)
    placed = (
        wanting.drop_nulls()
        .sort("stamp")
        .join_asof(clues, on="stamp", by="piece", strategy="nearest", check_sortedness=False)
        .select("line", time=stamp - offset, earliest=stamp - _FARTHEST_ZONE)
    )
    rows, time = rows.join(placed, on="line", how="left", maintain_order="left"), pl.col("time")
    # A withdrawal that cannot be placed still needs a time, and must not pass for the newest.
    submit = pl.coalesce(
        "submit", pl.when((_LEFT | pl.col("lost")) & time.is_null()).then("earliest")
    )
    return lines.pass_over(rows, only_queue & time.is_null(), INFORMATIONAL).with_columns(
        submit=pl.when(only_queue).then(time).otherwise(submit),
        end=pl.when(borrowed).then(time).otherwise("end"),
    )


def _zone_offset(ahead: pl.Expr) -> pl.Expr:
    """The seconds by which a stamp is ahead of its epoch, if some zone is that far from UTC."""
    offset = (ahead / _ZONE_STEP).round() * _ZONE_STEP
    return pl.when((ahead - offset).abs() <= 60, offset.abs() <= _FARTHEST_ZONE).then(offset)


def _later_attempts(rows: pl.DataFrame, changes: pl.DataFrame) -> pl.DataFrame:
    """Give each attempt its own wait and usage. PBS repeats a job's first times and usage."""
    rerun = (_type == "R").any() | (pl.col("attempt") > 1).any()
    if not rows.select(rerun).item():
        return rows
    repeated = rows.filter(_job.is_in(_job.filter(_type == "R").implode()))
    earlier = repeated.select("line", "job", "type", "end", *_USED).sort("job", "line")
    last_end = pl.when(_ENDED).then(pl.int_range(pl.len())).shift().forward_fill()
    follows = (_job.gather(last_end) == _job) & (_type.gather(last_end) == "R")
    before = pl.when(follows).then(pl.col("end", *_USED).gather(last_end))
    earlier = earlier.select("line", before.name.suffix("_before"))
    rows = rows.join(earlier, on="line", how="left", maintain_order="left")
    restarted = _job.is_in(changes.filter(_type == "T")["job"].implode())
    return rows.with_columns(restarted=restarted).with_columns(_own_wait_and_usage())


@cache
def _own_wait_and_usage() -> list[pl.Expr]:
    before = pl.col("end_before")
    later = before.is_not_null() | (pl.col("attempt") > 1).fill_null(False)
    # Where the attempt before is in another piece, this one's wait is not known.
    since = pl.when(before.is_not_null()).then(pl.min_horizontal(before, "start"))
    eligible = pl.when(before.is_not_null()).then(pl.max_horizontal(since, "eligible"))
    carried = later & (pl.col("walltime") > pl.col("end") - pl.col("start") + 5)
    # A restart from a checkpoint is joined to its first part later, and so is its usage.
    carried &= before.is_not_null() | ~pl.col("restarted")
    added = {name: pl.col(name) - pl.col(f"{name}_before") for name in _USED}
    return [
        pl.when(later).then(since).otherwise("submit").alias("submit"),
        pl.when(later).then(eligible).otherwise("eligible").alias("eligible"),
        *(
            pl.when(carried).then(pl.when(own >= 0).then(own)).otherwise(name).alias(name)
            for name, own in added.items()
        ),
    ]


def _records(rows: pl.DataFrame, lines: LineBatch) -> pl.DataFrame:
    unstarted = _ENDED & pl.col("start").is_null() & (pl.col("walltime") > 0)
    if rows.select(unstarted.any()).item():
        reason = "no start time: taken as the end less the walltime used"
        lines.listed.append(problems(rows.filter(unstarted), WARNING, reason))
        start = pl.when(unstarted).then(pl.col("end") - pl.col("walltime")).otherwise("start")
        rows = rows.with_columns(start=start)
    rows = rows.with_columns(_columns())
    return rows.select(
        name for name in (*records.SCHEMA, *records.OPTIONAL_COLUMNS) if name in rows
    )


@cache
def _columns() -> list[pl.Expr]:
    letter = _type.cast(pl.String)
    phases = {"E": FINISHED, "R": FINISHED, "S": RUNNING, "Q": WAITING}
    states = {"R": "REQUEUED", "S": "RUNNING", "Q": "PENDING", "D": "CANCELLED", "A": "CANCELLED"}
    deleted = (pl.col("state") == "FAILED") & (pl.col("deleted") < _line)
    by_exit = pl.when(deleted).then(pl.lit("CANCELLED")).otherwise("state")
    by_type = letter.replace_strict(states, default=None)
    return [
        from_epoch(pl.col(records.TIMES)).name.keep(),
        unless(pl.col("id")).alias("id"),
        pl.lit(False).alias("local"),
        pl.when(~pl.col("borrowed")).then("walltime"),
        pl.when(~pl.col("lost"))
        .then(letter)
        .replace_strict(phases, default=None)
        .fill_null(records.WITHDRAWN)
        .alias("phase"),
        pl.when(_type == "E").then(by_exit).otherwise(by_type).alias("state"),
    ]
