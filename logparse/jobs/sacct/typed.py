"""A table of sacct's text to typed columns, with a problem for each value that cannot be read."""

import polars as pl

from logparse.jobs.sacct import columns, values
from logparse.jobs.sacct.mend import CUT_SHORT
from logparse.jobs.sacct.times import read_times
from logparse.jobs.sacct.values import once_each
from logparse.problems import REJECTED, WARNING, problems, quoted

# Without these a job's usage would be wrong. Any other is left out, with a warning.
_NEEDED = (
    *("start", "end", "elapsed", "elapsedraw", "state", "suspended", "cputime", "cputimeraw"),
    *("alloccpus", "ncpus", "alloctres", "allocgres"),
)
_COUNTS = ("alloccpus", "ncpus", "reqcpus", "allocnodes", "nnodes", "ntasks", "gpus")
_LENGTHS = ("elapsed", "timelimit", "cputime", "suspended", "totalcpu", "usercpu", "systemcpu")
_RAW = {"elapsedraw": 1, "cputimeraw": 1, "timelimitraw": 60, "timelimitseconds": 1}
_COUNT = pl.Schema({"value": pl.Int32})


def typed(table: pl.DataFrame, date_order: str | None) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """A column with several parts gives one for each, as `alloctres.gpus`."""
    result, faults = [], {}
    for texts in table.iter_columns():
        if (parts := _read(texts, date_order)) is None:
            result.append(texts)
            continue
        for part in parts.iter_columns():
            if part.name != "unreadable":
                result.append(part.alias(f"{texts.name}.{part.name}".removesuffix(".value")))
            elif part.any():
                faults[texts.name] = part.fill_null(False)
    rows, listed = pl.DataFrame(result), []
    # One problem for a row, and its worst.
    seen = lost = pl.zeros(table.height, pl.Boolean, eager=True)
    cut = {name: table[name].str.ends_with("+").fill_null(False) for name in faults}
    # A list of resources is all but always too long for its column, and cores may have their own.
    spare = ("alloctres", "allocgres") if {"alloccpus", "ncpus"} & set(table.columns) else ()
    fatal = {n: f & ~cut[n] if n in spare else f for n, f in faults.items() if n in _NEEDED}
    for kind, name, fault in (
        *((REJECTED, *item) for item in fatal.items()),
        *((WARNING, *item) for item in faults.items()),
    ):
        why = pl.when(pl.col(name).str.ends_with("+")).then(pl.lit(CUT_SHORT)).otherwise(pl.lit(""))
        outcome = "; left out" if kind == WARNING else ""
        reason = pl.format(f"cannot read {name} {{}}{{}}{outcome}", quoted(pl.col(name)), why)
        listed.append(problems(table.filter(fault & ~seen), kind, reason))
        seen = seen | fault
        lost = seen if kind == REJECTED else lost
    return rows.filter(~lost) if faults else rows, listed


def _read(texts: pl.Series, date_order: str | None) -> pl.DataFrame | None:
    name, text = texts.name, pl.col(texts.name)
    if name in columns.TIMES:
        return read_times(texts, date_order)
    if name in _COUNTS:
        plain = texts.cast(pl.UInt16, strict=False)
        if plain.null_count() == texts.null_count():
            return plain.cast(pl.Int32).to_frame("value")
        return once_each(texts, lambda text: (values.count(text),), _COUNT)
    if name == "timelimit":
        distinct, places = values.numbered(texts)
        return _checked(texts, pl.lit(values.seconds(distinct).gather(places)))
    if name in _LENGTHS:
        return _checked(texts, pl.lit(values.seconds(texts)))
    if name in _RAW:
        number = text.cast(pl.Float64, strict=False)
        if texts.cast(pl.Float64, strict=False).null_count() > texts.null_count():
            grouped = pl.when(text.str.contains(f"^{values.GROUPED}$")).then(text)
            digits = grouped.str.replace_all("[^0-9]", "").cast(pl.Float64, strict=False)
            decimal = text.str.replace("^([0-9]+),([0-9]{1,2})$", "$1.$2")
            number = pl.coalesce(number, digits, decimal.cast(pl.Float64, strict=False))
        return _checked(texts, pl.when(number.is_between(0, 1e15)).then(number * _RAW[name]))
    if name in ("alloctres", "reqtres", "allocgres"):
        return once_each(texts, values.gres if name == "allocgres" else values.tres, values.TRES)
    if name == "reqmem":
        schema = pl.Schema({"value": pl.Float64(), "per": pl.Enum(["c", "n"])})
        return once_each(texts, values.memory_request, schema)
    if name == "state":
        return once_each(texts, values.state, pl.Schema({"value": pl.Categorical()}))
    if name == "maxrss":
        return _checked(texts, values.sizes(text))
    if name == "tresusageintot":
        return texts.to_frame().select(value=values.sizes(text.str.extract("(?:^|,)mem=([^,]*)")))
    return None


def _checked(texts: pl.Series, value: pl.Expr) -> pl.DataFrame:
    table = texts.to_frame().select(value=value)
    if table["value"].null_count() == texts.null_count():
        return table
    return table.with_columns(unreadable=pl.col("value").is_null() & ~texts.is_in(columns.NO_VALUE))
