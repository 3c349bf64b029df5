"""Reading from a session's profiles the earliest time of each state, whoever logged it."""

import re
from bisect import bisect_right
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC
from statistics import median

import numpy as np
import polars as pl

from logparse import limits, plausible
from logparse.files.text import is_binary, line_blocks, with_replacements
from logparse.files.unpack import Stream
from logparse.pilots import model
from logparse.pilots.model import EXECUTED, EXECUTING, PILOT_EVENTS, TASK_EVENTS, Problem
from logparse.problems import first_true

LISTED_PROBLEMS = 100_000
STATES = tuple(dict.fromkeys((*model.PILOT_STATES, *model.TASK_STATES, *model.FINAL_STATES)))
MARKS = pl.Enum((*STATES, *PILOT_EVENTS, *TASK_EVENTS))
_SCHEMA = pl.Schema(
    {"uid": pl.String(), "mark": MARKS, "time": pl.Float64(), "folder": pl.String()}
    | {"place": pl.Int64()}  # of its line, among all lines of the session
)
_STARTS = {EXECUTED: EXECUTING, "exec_stop": "exec_start", "bootstrap_0_stop": "bootstrap_0_start"}
_SYNCS = ("sync_abs", "sync abs")
_EVENTS = ("advance", *PILOT_EVENTS, *TASK_EVENTS, *_SYNCS)
_BATCH_BYTES = 6 * limits.MB
_WAITING_BATCHES = 8
_YEAR, _LATEST = 366 * 86_400, 1e11
_PILOT_FOLDER = r".*/(pilot\.\d+)[/.]"
_WORKFLOW = "radical.entk."  # its profiles use the same task ids for other states


class Events:
    """One session's events. Files are parsed many at a time, since most are a dozen lines."""

    def __init__(self, problems: list[Problem]) -> None:
        self._problems, self._rejected = problems, list[Problem]()
        # Polars parses one batch while Python opens the files of the next.
        self._parser, self._parsing = ThreadPoolExecutor(1), list[Future[None]]()
        self._blocks: list[bytes] = []
        self._origins: list[tuple[str, int, int]] = []  # of each block: file, lines before, lines
        self._size = 0
        self._places: list[tuple[int, str, int]] = []  # of each parsed block, with its origin
        self._lines = 0
        self._earliest, self._latest = (
            time.replace(tzinfo=UTC).timestamp()
            for time in (plausible.EARLIEST, plausible.latest())
        )
        self._marks = [pl.DataFrame(schema=_SCHEMA)]
        self._offsets: dict[str, list[float]] = defaultdict(list)
        self._middle: float | None = None
        self.ends: list[float] = []
        self.unlisted = 0

    def add(self, file: str, stream: Stream) -> None:
        before = 0
        for block in line_blocks(stream):
            if not before and is_binary(block.partition(b"\0" * 16)[0]):
                self._problems.append(Problem(file, None, "not text, so no RADICAL profile"))
                return
            block = with_replacements(block if block.endswith(b"\n") else block + b"\n")
            lines = block.count(b"\n")
            self._blocks.append(block)
            self._origins.append((file, before, lines))
            before, self._size = before + lines, self._size + len(block)
            if self._size > _BATCH_BYTES:
                self._hand_over()

    def marks(self) -> pl.DataFrame:
        """The time of each state and event, and the pilot in whose `folder` it was logged."""
        self._hand_over()
        self._parser.shutdown()
        for batch in self._parsing:
            batch.result()
        marks = _earliest(pl.concat(self._marks))
        self._list_early_stops(marks)
        self._problems += self._rejected
        return marks

    def skew(self) -> float:
        offsets = [median(each) for each in self._offsets.values()]
        return max(offsets) - min(offsets) if offsets else 0.0

    def _hand_over(self) -> None:
        while len(self._parsing) >= _WAITING_BATCHES:
            self._parsing.pop(0).result()
        if self._blocks:
            self._parsing.append(self._parser.submit(self._parse, self._blocks, self._origins))
        self._blocks, self._origins, self._size = [], [], 0

    def _parse(self, blocks: list[bytes], origins: list[tuple[str, int, int]]) -> None:
        files, before, counts = (pl.Series(each) for each in zip(*origins, strict=True))
        # The first line keeps Polars from taking the text for compressed.
        lines = pl.read_lines(b"".join([b"#\n", *blocks]), name="text")[1:]
        block = pl.Series(np.repeat(np.arange(len(files), dtype=np.uint32), counts))
        text, time = pl.col("text"), pl.col("time")
        lines = (
            lines.lazy()
            .with_columns(block=block, place=pl.int_range(pl.len()) + self._lines)
            .with_columns(
                time=text.str.split_exact(",", 0).struct[0].cast(pl.Float64, strict=False),
                commas=text.str.count_matches(",", literal=True),
                wanted=text.str.contains("|".join(_EVENTS)),
            )
            .collect()
        )
        if self._middle is None:
            # Lines from a clock that was reset may be the more numerous.
            middles = (
                time.filter(time.is_between(since, self._latest), pl.col("commas") >= 5)
                for since in (self._earliest, 0)
            )
            self._middle = lines.select(
                pl.coalesce(known.quantile(0.5, "higher") for known in middles)
            ).item()
        tests = {
            "it does not start with a time": ~time.is_between(0, _LATEST).fill_null(False),
            "too few fields": pl.col("commas") < 5,
            "its time is in the future": time > self._latest,
            "its time is over a year from the others": (time - (self._middle or 0)).abs() > _YEAR,
        }
        lines = lines.with_columns(fault=first_true(tests))
        usable = pl.col("fault").is_null()
        ends = lines.select(first=time.filter(usable).min(), last=time.filter(usable).max())
        self.ends += [end for end in ends.row(0) if end is not None]
        in_workflow = files.str.contains(rf"/{re.escape(_WORKFLOW)}[^/]*$").arg_true()
        events = _events(
            lines.filter(usable, "wanted", ~pl.col("block").is_in(in_workflow.implode()))
        )
        self._note_clocks(events.filter(pl.col("event").is_in(_SYNCS))["text"])
        folders = files.str.extract(_PILOT_FOLDER)
        marks = events.filter(usable, pl.col("mark").is_not_null())
        self._marks.append(_earliest(marks.with_columns(folder=folders.gather(marks["block"]))))
        self._places += zip(counts.cum_sum() - counts + self._lines, files, before, strict=True)
        self._lines += lines.height
        unusable = lines.filter(~usable).filter(~text.str.contains(r"^\s*(?:#|$)"))
        self._reject(pl.concat(f.select("place", "fault") for f in (unusable, events)).drop_nulls())

    def _reject(self, faults: pl.DataFrame) -> None:
        """List each `place` and `fault` under its file and line."""
        listed = faults.sort("place").head(LISTED_PROBLEMS - len(self._rejected))
        self.unlisted += faults.height - listed.height
        for place, reason in listed.iter_rows():
            block = bisect_right(self._places, place, key=lambda origin: origin[0]) - 1
            first, file, before = self._places[block]
            self._rejected.append(Problem(file, before + place - first + 1, reason))

    def _list_early_stops(self, marks: pl.DataFrame) -> None:
        """List each stop that precedes its start. The figures take it as not recorded."""
        start = pl.col("mark").replace_strict(_STARTS, default=None, return_dtype=MARKS)
        stops = marks.select("uid", "place", stop="time", mark=start).drop_nulls("mark")
        early = stops.join(marks.select("uid", "mark", "time"), on=["uid", "mark"])
        early = early.filter(pl.col("stop") < pl.col("time"))
        self._reject(early.select("place", fault=pl.lit("a stop before its start")))

    def _note_clocks(self, lines: pl.Series) -> None:
        """Note each host's clock offset. Only a time that came from NTP says anything of it."""
        groups = lines.str.extract_groups(r",([^,:]*):[^,:]*:(\d{1,11}\.?\d*):(\d{1,11}\.?\d*):ntp")
        for host, system, true in groups.struct.unnest().drop_nulls().rows():
            self._offsets[host].append(float(system) - float(true))


def _events(lines: pl.DataFrame) -> pl.DataFrame:
    """Cut lines into events. The event's place tells the layout, as a file may lack its header."""
    field = [pl.col(f"field_{n}") for n in range(7)]
    current = field[1].is_in(_EVENTS)

    def either(now: pl.Expr, then: pl.Expr) -> pl.Expr:
        return pl.when(current).then(now).otherwise(then)

    state = either(field[5], field[3]).str.replace("UMGR_", "TMGR_", literal=True)
    changes = pl.col("event") == "advance"
    faults = {
        "too few fields": current & (pl.col("commas") < 6),  # perhaps cut inside its state
        "a change of state without an id": changes & (pl.col("uid") == ""),
        "not a state of RADICAL-Pilot": changes & ~pl.col("mark").is_in(STATES).fill_null(False),
    }
    return (
        lines.lazy()
        .with_columns(fields=pl.col("text").str.splitn(",", 7))
        .unnest("fields")
        .filter(~either(field[2], field[1]).str.starts_with(_WORKFLOW))
        .with_columns(event=either(field[1], field[4]), uid=either(field[4], field[2]))
        .with_columns(
            mark=pl.when(changes).then(state).otherwise("event").cast(MARKS, strict=False)
        )
        .filter(pl.col("event").is_in(_EVENTS))
        .select("text", "place", "block", "time", "event", "uid", "mark", fault=first_true(faults))
        .collect()
    )


def _earliest(marks: pl.DataFrame) -> pl.DataFrame:
    """Keep each mark's earliest time, but exec_stop's latest: a task stops with its last rank."""
    time = pl.col("time")
    marks = marks.with_columns(
        order=pl.when(pl.col("mark") == "exec_stop").then(-time).otherwise(time)
    )
    firsts = marks.group_by("uid", "mark").agg(
        pl.col("time", "place").min_by("order"), pl.col("folder").max()
    )
    # Joining copies the ids, which would otherwise keep their whole batch in memory.
    return firsts.select(pl.col("uid") + "", "mark", "time", "folder", "place")
