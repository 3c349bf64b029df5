"""How sacct spells counts, sizes, lengths of time, resources and states.

A reader of one text raises ValueError. Those run once for each distinct text of a batch.
"""

import math
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from logparse.jobs.sacct import columns
from logparse.jobs.sacct.columns import CUT_SHORT, NO_VALUE
from logparse.limits import MB
from logparse.problems import REJECTED, WARNING, problems, quoted
from logparse.times import read_job_times

NO_VAL = 0xFFFFFFFE  # Slurm's "not set", and one more is "no limit"
NO_NODES = ("None assigned", "(null)")
_SCALES = {unit: 1024**power for power, unit in enumerate("KMGTP", 1)}
_AMOUNT = re.compile(r"([0-9]{1,20}(?:\.[0-9]+)?)([KMGTP]?)")
_DECIMAL_SCALES = {unit: 1000.0**power for power, unit in enumerate("KMGTP?", 1)}
_NO_VAL64 = 1.8446e19  # or just above, as floats and ConsumedEnergy round it
_PER_CPU_FLAG = 0x80000000 * MB  # which some releases leave in ReqMem
GROUPED = "[1-9][0-9]{0,2}(?:[, '\u00a0\u202f\u2019][0-9]{3})+"  # as a spreadsheet shows 1200
# Other resources that are GPUs, parts of one or their like, and that no GPU-hour counts.
_ACCELERATOR = re.compile(
    r"gres/(?!gpu(?:$|:|mem|util))(shard|mps|mig|mic|[\w-]*(?:[dghntx]pu|dcu|gaudi)[\w-]*)(?::|$)"
)
_COUNTED = ("cpu", "node", "gres/gpu")
_GRES_GPU = re.compile(r"(?:gpu|7696487)(?::([^:]*[^:0-9][^:]*|[^:]+(?=:)))?(?::([0-9]+))?")
_USUAL = r"^(?:[0-9]{1,5}-)?[0-9]{2}:[0-5][0-9]:[0-5][0-9]$"
_CLOCK_WEIGHTS = np.array([36_000, 3600, 0, 600, 60, 0, 10, 1], np.int32)
_SHORT = r"^[0-9]{2}:[0-5][0-9]\.[0-9]{3}$"
_LOOSE = (
    r"^(?:(?:(?<d>[0-9]{1,5})(?:-| days? ))?(?<h>[0-9]{1,7}):)?"  # pandas writes "1 days 02:00:00"
    r"(?<m>[0-5]?[0-9]):(?<s>[0-5][0-9](?:\.[0-9]+)?)$"
)
_SHORT_STATES = {
    "BF": "BOOT_FAIL",
    "CA": "CANCELLED",
    "CD": "COMPLETED",
    "CF": "CONFIGURING",
    "CG": "COMPLETING",
    "DL": "DEADLINE",
    "F": "FAILED",
    "NF": "NODE_FAIL",
    "OOM": "OUT_OF_MEMORY",
    "PD": "PENDING",
    "PR": "PREEMPTED",
    "R": "RUNNING",
    "RD": "RESV_DEL_HOLD",
    "RF": "REQUEUE_FED",
    "RH": "REQUEUE_HOLD",
    "RQ": "REQUEUED",
    "RS": "RESIZING",
    "RV": "REVOKED",
    "S": "SUSPENDED",
    "SE": "SPECIAL_EXIT",
    "SI": "SIGNALING",
    "SO": "STAGE_OUT",
    "ST": "STOPPED",
    "TO": "TIMEOUT",
}
STATES = frozenset({*_SHORT_STATES.values(), "EXPEDITING"})

TRES = pl.Schema(
    {
        "cores": pl.Int32(),
        "nodes": pl.Int32(),
        "gpus": pl.Int32(),
        "memory": pl.Float64(),
        "gpu_type": pl.Categorical(),
        "billing": pl.Float64(),
        "energy": pl.Float64(),
    }
)

# Without these a job's usage would be wrong. Any other is left out, with a warning.
_NEEDED = (
    *("start", "end", "elapsed", "elapsedraw", "state", "suspended", "cputime", "cputimeraw"),
    *("alloccpus", "ncpus", "alloctres", "allocgres"),
)
_COUNTS = ("alloccpus", "ncpus", "reqcpus", "allocnodes", "nnodes", "ntasks", "gpus")
_LENGTHS = ("elapsed", "timelimit", "cputime", "suspended", "totalcpu", "usercpu", "systemcpu")
_RAW = {"elapsedraw": 1, "cputimeraw": 1, "timelimitraw": 60, "timelimitseconds": 1}
_COUNT_SCHEMA = pl.Schema({"value": pl.Int32})


class Tres(NamedTuple):
    cores: int | None
    nodes: int | None
    gpus: int | None  # None with a gpu_type that is not counted as GPUs
    memory: float | None
    gpu_type: str | None
    billing: float | None = None  # NaN where it cannot be read, as is energy
    energy: float | None = None


def once_each(
    texts: pl.Series, read: Callable[[str], tuple[object, ...]], schema: pl.Schema
) -> pl.DataFrame:
    """What `read` gives for each text, and whether that is `unreadable`."""
    distinct, places = numbered(texts)
    rows, nothing = [], (None,) * len(schema)
    for text in distinct.to_list():
        try:
            rows.append((*nothing, False) if text in NO_VALUE else (*read(text), False))
        except ValueError:
            rows.append((*nothing, True))
    table = pl.DataFrame(rows, pl.Schema({**schema, "unreadable": pl.Boolean()}), orient="row")
    return table[places]


def numbered(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct texts, and each text's place among them."""
    distinct = pl.Categories.random()
    labels = texts.cast(pl.Categorical(distinct))
    return distinct.to_series().alias(texts.name), labels.to_physical()


def _amount(text: str, unit: int = 1) -> float:
    if not (match := _AMOUNT.fullmatch(text)):
        raise ValueError(text)
    return float(match[1]) * int(_SCALES.get(match[2], unit))


def count(text: str) -> int | None:
    """Read a count, in which 1.50K is 1536."""
    if re.fullmatch(GROUPED, text):
        text = re.sub("[^0-9]", "", text)
    number = _amount(text)
    if number in (NO_VAL, NO_VAL + 1):
        return None
    if number >= 1 << 31 or (text[-1].isdigit() and not re.fullmatch(r"[0-9]+(?:\.00?)?", text)):
        raise ValueError(text)
    return round(number)


@lru_cache(1 << 14)
def tres(text: str) -> Tres:
    """Read cpu=8,gres/gpu:l40=2,gres/gpu=2,mem=4G,node=1, where the two GPUs are listed twice."""
    amounts = dict(item.split("=") for item in _uncut(text).split(","))
    typed = {k[9:]: count(v) or 0 for k, v in amounts.items() if k.startswith("gres/gpu:")}
    cores, nodes, gpus = (count(amounts[k]) if k in amounts else None for k in _COUNTED)
    memory = _amount(amounts["mem"], MB) if "mem" in amounts else None
    other = _accelerator(name for name, amount in amounts.items() if amount != "0")
    spare = [_spare(amounts[name]) if name in amounts else None for name in ("billing", "energy")]
    if other and not (gpus or _total(typed)):
        return Tres(cores, nodes, None, memory or None, other, *spare)
    return Tres(cores, nodes, gpus or _total(typed), memory or None, _type_of(typed), *spare)


def _spare(text: str) -> float | None:
    """Read an amount that is not worth its row."""
    if not _AMOUNT.fullmatch(text.removeprefix("-")):
        return math.nan
    amount = -_amount(text[1:]) if text.startswith("-") else _amount(text)
    return None if amount in (NO_VAL, NO_VAL + 1) or amount >= _NO_VAL64 else amount


def _resources(texts: pl.Series) -> pl.DataFrame:
    """Read lists of TRES. Energy is cut out first, since it makes nearly every text distinct."""
    around = texts.str.splitn(",energy=", 2).struct.unnest()
    if not around["field_1"].count():
        return once_each(texts, tres, TRES)
    energy, after = around["field_1"].str.splitn(",", 2).struct.unnest()
    # Energy that ends its list may have been cut short, and is left for `tres` to judge.
    others = (around["field_0"] + "," + after).fill_null(texts)
    table, amounts = once_each(others, tres, TRES), joules(energy)
    amount = pl.when(after.is_not_null()).then(amounts.fill_null(math.nan))
    return table.with_columns(energy=amount.otherwise("energy"))


def _uncut(text: str) -> str:
    if text.endswith("+"):
        raise ValueError(text)
    return text


def _accelerator(resources: Iterable[str]) -> str | None:
    return next((match[1] for name in resources if (match := _ACCELERATOR.match(name))), None)


def gres(text: str) -> Tres:
    """Read AllocGRES, as gpu:v100:2. Some releases print 7696487, Slurm's number for "gpu"."""
    typed: dict[str, int] = {}
    items = re.sub(r"\([^()]*\)", "", _uncut(text)).split(",")
    for item in items:
        if match := _GRES_GPU.fullmatch(item):
            kind = match[1] or ""
            typed[kind] = typed.get(kind, 0) + (count(match[2] or "1") or 0)
    other = None if _total(typed) else _accelerator(f"gres/{item}" for item in items)
    return Tres(None, None, None if other else _total(typed), None, other or _type_of(typed))


def _total(typed: dict[str, int]) -> int:
    return count(str(sum(typed.values()))) or 0


def _type_of(typed: dict[str, int]) -> str | None:
    return "+".join(sorted(kind for kind, number in typed.items() if kind and number)) or None


@lru_cache(1 << 14)
def memory_request(text: str) -> tuple[float | None, str | None]:
    """Read ReqMem as bytes, and "c" or "n" if for each CPU or node. 0 asks for a whole node's."""
    per = text[-1] if text[-1] in "cn" else None
    size = _amount(text.rstrip("cn?"), MB)
    if _PER_CPU_FLAG <= size < NO_VAL * MB:
        size, per = size - _PER_CPU_FLAG, "c"
    return size if 0 < size < _PER_CPU_FLAG else None, per


@lru_cache(1 << 14)
def state(text: str) -> tuple[str]:
    """Read a state from "CANCELLED by 1234", CA, or OUT_OF_ME+ as a narrow column leaves it."""
    if not (
        match := re.match(
            r"(CODE_-?[0-9]+|[A-Z_]+)(\+)?(?: |$)", text.upper().replace("CANCELED", "CANCELLED")
        )
    ):
        raise ValueError(text)
    longer = [name for name in STATES if match[2] and name.startswith(match[1])]
    return (longer[0] if len(longer) == 1 else _SHORT_STATES.get(match[1], match[1]),)


def hosts(text: str) -> tuple[int | None]:
    """Count the hosts in a list such as n[01-03,07],gpu1."""
    if text in NO_NODES:
        return (None,)
    total = 0
    for host in re.findall(r"(?:[^,\[]|\[[^\[\]]*\])+", _uncut(text)):
        number = 1
        for ranges in re.findall(r"\[([^\[\]]*)\]", host):
            spans = (span.split("-") for span in ranges.split(","))
            number *= sum(int(span[-1]) - int(span[0]) + 1 for span in spans)
        total += number
    return (count(str(total)),)


def counts(texts: pl.Series) -> pl.DataFrame:
    plain = texts.cast(pl.UInt16, strict=False)
    if plain.null_count() == texts.null_count():
        return plain.cast(pl.Int32).to_frame("value")
    return once_each(texts, lambda text: (count(text),), _COUNT_SCHEMA)


def numbers(texts: pl.Series) -> pl.Series:
    """Read numbers, also as a spreadsheet shows them."""
    text, plain = pl.col(texts.name), texts.cast(pl.Float64, strict=False)
    if plain.null_count() == texts.null_count() and plain.is_finite().all():
        return plain
    grouped = pl.when(text.str.contains(f"^{GROUPED}$")).then(text).str.replace_all("[^0-9]", "")
    decimal = text.str.replace("^([0-9]+),([0-9]{1,2})$", "$1.$2")
    number = pl.coalesce(each.cast(pl.Float64, strict=False) for each in (text, grouped, decimal))
    return texts.to_frame().select(pl.when(number.is_finite()).then(number)).to_series()


def joules(texts: pl.Series) -> pl.Series:
    """Read energy, in which 1.50K is 1500. Slurm's "not set" is 0, as is what it did not gather."""
    amounts = numbers(texts)
    if amounts.null_count() > texts.null_count():
        scales = texts.str.tail(1).replace_strict(_DECIMAL_SCALES, default=None)
        amounts = amounts.fill_null(numbers(texts.str.head(-1)) * scales.cast(pl.Float64))
    unset = amounts.is_between(NO_VAL, NO_VAL + 1) | (amounts >= _NO_VAL64)
    return amounts.set(unset, 0)


def sizes(text: pl.Expr) -> pl.Expr:
    """Read sizes such as 1156K as bytes. For MaxRSS, where few texts repeat."""
    scale = text.str.tail(1).replace_strict(_SCALES, default=1, return_dtype=pl.Float64)
    number = text.str.strip_chars_end("KMGTP").cast(pl.Float64, strict=False)
    return pl.when(number.is_between(0, 1e18)).then(number * scale)


def seconds(texts: pl.Series) -> pl.Series:
    """Read D-HH:MM:SS, HH:MM:SS or MM:SS.mmm as seconds."""
    text = pl.col(texts.name)
    # Weighing the last eight bytes is several times quicker than a pattern with groups.
    clock = pl.when(text.str.contains(_USUAL)).then(text).cast(pl.Binary).bin.tail(8)
    days = pl.when(text.str.len_bytes() > 8).then(text).str.head(-9).cast(pl.Float64, strict=False)
    usual = texts.to_frame().select(
        clock=clock.bin.reinterpret(dtype=pl.UInt64, endianness="little"), days=days.fill_null(0)
    )
    digits = usual["clock"].fill_null(0).to_numpy().view("u1").reshape(-1, 8) & 0x0F
    whole = pl.col("days") * 86_400 + pl.Series(digits @ _CLOCK_WEIGHTS)
    values = usual.select(pl.when(pl.col("clock").is_not_null()).then(whole)).to_series()
    if values.null_count() == texts.null_count():
        return values
    short = text.str.head(2).cast(pl.Float64, strict=False) * 60
    short += text.str.tail(6).cast(pl.Float64, strict=False)
    value = pl.coalesce(values, pl.when(text.str.contains(_SHORT)).then(short))
    values = texts.to_frame().select(value).to_series()
    rest = (values.is_null() & texts.is_not_null()).arg_true()
    parts = texts.gather(rest).str.extract_groups(_LOOSE).struct.unnest().cast(pl.Float64)
    d, h, m, s = map(pl.col, "dhms")
    loose = ((d.fill_null(0) * 24 + h.fill_null(0)) * 60 + m) * 60 + s
    # A bare 01:30 could be a spreadsheet's hours and minutes.
    sure = h.is_not_null() | texts.gather(rest).str.contains(".", literal=True)
    return values.scatter(rest, parts.select(pl.when(sure).then(loose)).to_series())


def typed(table: pl.DataFrame, date_order: str | None) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """Type the columns, and list what is unreadable. Parts are named as in `alloctres.gpus`."""
    result, faults = [], {}
    read = {t.name: _read(t, date_order) for t in table.iter_columns() if t.name != "eligible"}
    if "eligible" in table:
        read["eligible"] = _eligible(table, read.get("submit"), date_order)
    for texts in table.iter_columns():
        if (parts := read[texts.name]) is None:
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
    if {"elapsed", "elapsedraw"} & set(table.columns):
        fatal.pop("suspended", None)  # the run time does not rest on it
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


def _eligible(
    table: pl.DataFrame, submit: pl.DataFrame | None, date_order: str | None
) -> pl.DataFrame:
    """Most jobs are eligible at once, and that time need not be read twice."""
    if submit is None:
        return read_job_times(table["eligible"], date_order, columns.NO_TIME)
    later = table["eligible"].ne_missing(table["submit"]).arg_true()
    others = read_job_times(table["eligible"].gather(later), date_order, columns.NO_TIME)
    return pl.DataFrame([part.clone().scatter(later, others[part.name]) for part in submit])


def _read(texts: pl.Series, date_order: str | None) -> pl.DataFrame | None:
    name, text = texts.name, pl.col(texts.name)
    if name in columns.TIMES:
        return read_job_times(texts, date_order, columns.NO_TIME)
    if name in _COUNTS:
        return counts(texts)
    if name == "timelimit":
        distinct, places = numbered(texts)
        return _checked(texts, pl.lit(seconds(distinct).gather(places)))
    if name in _LENGTHS:
        return _checked(texts, pl.lit(seconds(texts)))
    if name in _RAW:
        number = pl.lit(numbers(texts))
        return _checked(texts, pl.when(number.is_between(0, 1e15)).then(number * _RAW[name]))
    if name == "alloctres":
        return _resources(texts)
    if name in ("reqtres", "allocgres"):
        return once_each(texts, gres if name == "allocgres" else tres, TRES)
    if name == "reqmem":
        schema = pl.Schema({"value": pl.Float64(), "per": pl.Enum(["c", "n"])})
        return once_each(texts, memory_request, schema)
    if name == "state":
        return once_each(texts, state, pl.Schema({"value": pl.Categorical()}))
    if name == "maxrss":
        return _checked(texts, sizes(text))
    if name == "tresusageintot":
        return texts.to_frame().select(value=sizes(text.str.extract("(?:^|,)mem=([^,]*)")))
    return None


def _checked(texts: pl.Series, value: pl.Expr) -> pl.DataFrame:
    table = texts.to_frame().select(value=value)
    if table["value"].null_count() == texts.null_count():
        return table
    return table.with_columns(unreadable=pl.col("value").is_null() & ~texts.is_in(columns.NO_VALUE))
