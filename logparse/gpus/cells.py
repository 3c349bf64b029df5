"""Typing the text cells that every GPU format gives."""

import re
from collections.abc import Iterable

import polars as pl

from logparse.gpus.records import MEASURES, SCHEMA
from logparse.kinds import GPUS
from logparse.problems import REJECTED, WARNING, problems
from logparse.segment import Member
from logparse.times import read_poll_times

# `users` is joined as in the table. `processes` counts those that compute; null if not listed.
NAMES = (
    *("time", "poll", "server", "device", "hardware_id", "name"),
    *("users", "processes", "mig", "fault", "gpu_fault"),
)
CELLS = pl.Schema({"line": pl.UInt32()} | dict.fromkeys((*NAMES, *MEASURES), pl.String()))
# The minutes by which `time` and `poll` are ahead of UTC, where they say.
OFFSETS = {"time": "time_offset", "poll": "poll_offset"}
STORED = pl.Schema(SCHEMA | dict.fromkeys(OFFSETS.values(), pl.Int16()))
HELD_MIB = 2048  # more than a driver and a desktop take
FILE_TIME = "no time is given; taken to be when the file was last changed"
Cells = dict[str, str | int | None]

_UNITS = {"util_pct": "%", "power_w": "W", "temp_c": "°?C", "processes": ""}
_MOST = {"util_pct": 100, "temp_c": 200}
UNKNOWN = (
    r"(?i)^\s*(?:|n/?a|nan|null|none|-|\[.*\]|\(\(.*\)\)|not supported|unknown error|err!"
    r"|gpu is lost|gpu requires reset)\s*$"
)


class GpuFormat:
    def describe(self, member: Member) -> None:
        member.kind = GPUS


def known(text: str | None) -> str | None:
    return None if text is None or re.match(UNKNOWN, text) else text.strip()


def with_file_time(cells: pl.DataFrame, stamp: str, listed: list[pl.DataFrame]) -> pl.DataFrame:
    """Give a table without times its file's time, with a warning for each `piece`."""
    listed.append(problems(cells.filter(pl.col("piece").is_first_distinct()), WARNING, FILE_TIME))
    return cells.with_columns(time=pl.lit(stamp))


def cell_frame(records: Iterable[Cells]) -> pl.DataFrame:
    return pl.DataFrame(list(records), schema=CELLS, orient="row")


def typed(cells: pl.DataFrame, listed: list[pl.DataFrame], date_order: str | None) -> pl.DataFrame:
    """Type the cells as STORED, and add problems to `listed`. A column of CELLS may be absent."""
    if cells.is_empty():
        return STORED.to_frame()
    cells = _with_times(cells, listed, date_order)
    numbers = [_numbers(cells, key, listed) for key in (*MEASURES, "processes") if key in cells]
    cells = cells.with_columns(numbers)
    types = {**STORED, "processes": pl.Float32(), "gpu_fault": pl.String(), "fault": pl.String()}
    processes, load = pl.col("processes"), pl.col("util_pct")
    busy = pl.any_horizontal(
        pl.col("users").is_not_null(),
        processes > 0,
        load > 0,
        pl.col("mem_used_mib") > HELD_MIB,  # a container hides its processes
    )
    # With neither a list of processes nor a load, nothing says that it is free.
    seen = (processes.is_not_null() | load.is_not_null()) & pl.col("gpu_fault").is_null()
    mig = pl.col("mig").is_in(["1", "true", "True", "Enabled"]) if "mig" in cells else None
    rows = (
        cells.lazy()
        .with_columns(pl.lit(None, types[name]).alias(name) for name in types if name not in cells)
        .with_columns(
            in_use=pl.when(busy).then(True).when(seen).then(False),
            fault=pl.coalesce("fault", "gpu_fault"),
            mig=False if mig is None else mig.fill_null(False),
        )
        .select(pl.col(name).cast(dtype) for name, dtype in STORED.items())
        .collect(engine="in-memory")
    )
    return rows.rechunk()


def _with_times(
    cells: pl.DataFrame, listed: list[pl.DataFrame], date_order: str | None
) -> pl.DataFrame:
    faults = []
    for name, offset in OFFSETS.items():
        if name in cells and cells[name].count():
            read = read_poll_times(cells[name], date_order)
            cells = cells.with_columns(read["time"].alias(name), read["offset"].alias(offset))
            faults.append(pl.lit(read["fault"]))
        else:
            cells = cells.with_columns(pl.lit(None, STORED[n]).alias(n) for n in (name, offset))
    untimed = pl.col("time").is_null()
    cells = cells.with_columns(
        time=pl.coalesce("time", "poll"),
        time_offset=pl.when(untimed).then("poll_offset").otherwise("time_offset"),
        why=pl.coalesce(
            *faults, pl.when(untimed & pl.col("poll").is_null()).then(pl.lit("no time"))
        ),
    )
    if cells["why"].count():
        listed.append(problems(cells.drop_nulls("why"), REJECTED, pl.col("why")))
        cells = cells.filter(pl.col("why").is_null())
    return cells


def _numbers(cells: pl.DataFrame, key: str, listed: list[pl.DataFrame]) -> pl.Series:
    written = cells[key]
    values = written.cast(pl.Float32, strict=False)
    if values.null_count() > written.null_count():
        # 281,4 is a decimal, but 1,234 may be a thousand.
        bare = written.str.strip_chars().str.replace(rf"\s*{_UNITS.get(key, 'MiB')}$", "")
        values = bare.str.replace(r"^(\d+),(\d\d?)$", "$1.$2").cast(pl.Float32, strict=False)
    sound = values.is_between(-50 if key == "temp_c" else 0, _MOST.get(key, 1e9)).fill_null(False)
    if sound.sum() == written.count():
        return values
    odd = cells.select("line", key).filter(~sound).filter(~pl.col(key).str.contains(UNKNOWN))
    reason = pl.format(f'{key} cannot be "{{}}"; left empty', pl.col(key).str.head(60))
    listed.append(problems(odd, WARNING, reason))
    return values.zip_with(sound, values.clear(len(values)))
