"""Which rate prices a run, and what the run costs.

A window is split at each midnight at which a rate begins or ends. Within one such part the rates
stand still, so a row's cost is a plain expression and the part takes its share of that.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from itertools import pairwise

import polars as pl

from clusteruse import words
from clusteruse.charging import Charging, Rate
from clusteruse.dataset import Dataset
from clusteruse.fields import METRICS, Metric
from clusteruse.fields.jobs import COST, PRICED_SECONDS
from clusteruse.questions import jobs
from clusteruse.questions.grouping import Part
from clusteruse.timeline.runs import Runs, hours
from clusteruse.windows import Clock, Window

# The columns that a priced part has beside COST. RATE counts the [[rates]] from 1.
RATE, FACTOR = "rate", "qos_factor"
RUN = ("cluster", "id", "start")  # tells runs apart
HAS_STARTED = pl.col("seconds").is_not_null()
IS_UNPRICED = HAS_STARTED & pl.col(COST).is_null()
NO_RATES = "no rates are set; add [[rates]] to clusteruse.toml"
_DAY = timedelta(days=1)
_CONDITIONS = {"cluster": "cluster", "queue": "queue", "qos": "QOS", "gpu_type": "GPU model"}


def midnight(day: date, clock: Clock) -> datetime:
    return clock.instant(datetime.combine(day, time()))


def priced(dataset: Dataset, part: Part) -> list[Part]:
    """The part, split where the rates change, with the columns RATE, FACTOR and COST."""
    rates, (start, end) = dataset.settings.rates, part.window.ends
    if not rates:
        return [part]
    clock = part.runs.clock
    spans = [
        (
            midnight(rate.start, clock) if rate.start else start,
            midnight(rate.end + _DAY, clock) if rate.end else end,
        )
        for rate in rates
    ]
    changes = sorted({instant for span in spans for instant in span if start < instant < end})
    parts = []
    for since, until in pairwise([start, *changes, end]):
        in_force = {
            number: rate
            for number, (rate, (first, last)) in enumerate(zip(rates, spans, strict=True), 1)
            if first <= since < last
        }
        columns = {**part.columns, **_columns(dataset, in_force)}
        parts.append(Part(part.runs, Window(since, until), columns, continues=since != start))
    return parts


def _columns(dataset: Dataset, rates: dict[int, Rate]) -> dict[str, pl.Expr]:
    matches = (pl.when(_matches(dataset, rate)).then(number) for number, rate in rates.items())
    number = pl.coalesce(*matches, None).cast(pl.UInt16)
    factors = dataset.settings.charging.qos_factors.items()
    factor = pl.coalesce(*(pl.when(pl.col("qos") == qos).then(f) for qos, f in factors), 1.0)
    cost: pl.Expr = pl.when(number.is_not_null()).then(0.0)
    for key, seconds in PRICED_SECONDS.items():
        # A price of 0 needs no record of its resource. Any other makes an unknown one's cost null.
        if prices := {n: rate.prices[key] for n, rate in rates.items() if rate.prices.get(key)}:
            price = number.replace_strict(prices, default=0.0, return_dtype=pl.Float64)
            cost += pl.when(price > 0).then(price * seconds / 3600).otherwise(0.0)
    return {RATE: number, FACTOR: factor, COST: pl.when(HAS_STARTED).then(cost * factor)}


def _matches(dataset: Dataset, rate: Rate) -> pl.Expr:
    tests = [HAS_STARTED]
    for key, names in rate.conditions.items():
        values = as_recorded(dataset, names) if key == "cluster" else list(names)
        tests.append(
            pl.col(key).is_in(pl.Series(values, dtype=pl.String).implode(), nulls_equal=True)
        )
    return pl.all_horizontal(tests)


def as_recorded(dataset: Dataset, clusters: Sequence[str]) -> list[str | None]:
    """What the records call these clusters."""
    is_all = dataset.settings.is_named and dataset.settings.cluster in clusters
    return [
        recorded
        for name, own in dataset.accounted.items()
        for recorded in own
        if is_all or name in clusters or recorded in clusters
    ]


def rows_of(parts: Iterable[Part]) -> pl.LazyFrame:
    """The runs that ran in some priced parts. `is_first` is true on one row of each."""
    frames = (
        part.runs.within(part.window)
        .filter(HAS_STARTED)
        .with_columns(is_first=part.is_first, **part.columns)
        for part in parts
    )
    return pl.concat(frames, how="diagonal_relaxed")


def why_unpriced(rates: Sequence[Rate]) -> pl.Expr:
    """For a row of `rows_of`, the reason in words; null if it is priced."""
    lacks = (
        pl.when(pl.col(RATE).is_in(needing), seconds.is_null()).then(
            pl.lit(f"{quantity(key).label} are not recorded")
        )
        for key, seconds in PRICED_SECONDS.items()
        if (needing := [n for n, rate in enumerate(rates, 1) if rate.prices.get(key)])
    )
    return pl.when(IS_UNPRICED).then(pl.coalesce(*lacks, pl.lit("No rate matches")))


def quantity(price: str) -> Metric:
    """The hours that a price such as `core_hour` is paid on."""
    return METRICS[f"{price}s"]


def in_unit(metric: Metric, charging: Charging) -> Metric:
    """The charge with its unit in its label, and any other metric as it is."""
    is_charge = metric.key == "charge"
    return replace(metric, label=f"{metric.label} ({charging.unit})") if is_charge else metric


def applies_to(rate: Rate) -> str:
    """A rate's conditions and dates, in words."""
    said = [
        f"{_CONDITIONS[key]} {words.joined(names, 'or')}" for key, names in rate.conditions.items()
    ]
    dates = [f"{word} {day}" for word, day in (("from", rate.start), ("to", rate.end)) if day]
    return words.capital(", ".join(filter(None, [*(said or ["any run"]), " ".join(dates)])))


def unpriced_note(runs: int, core_hours: float | None) -> str:
    held = f", with {words.number(core_hours)} core-hours," if core_hours else ""
    verb = "is" if runs == 1 else "are"
    return f"{words.count(runs, 'run')}{held} {verb} unpriced, and left out of the charge."


def notes(datasets: Sequence[Dataset], parts: Sequence[Part], has_unpriced: bool) -> list[str]:
    """What a reader of the metric `charge` should know."""
    if not datasets[0].settings.rates:
        return [f"Charge: {NO_RATES}."]
    said = list(slips(datasets))
    if has_unpriced:
        rows = rows_of(parts).filter(IS_UNPRICED)
        counts = rows.select(pl.struct(RUN).n_unique(), hours("cores").sum()).collect().row(0)
        said.insert(0, f"{unpriced_note(*counts)} `clusteruse charges` lists a month's.")
    return said


def slips(datasets: Sequence[Dataset]) -> Iterator[str]:
    """A misspelt name in the rates would silently give its runs another price."""
    settings = datasets[0].settings
    held = [each.runs() for each in dict.fromkeys(datasets)]
    if settings.charging.qos_factors and not any("qos" in runs.recorded for runs in held):
        yield "The logs record no QOS, so qos_factors are not applied. [fields] can name its key."
    named = [("qos", name, "qos_factors") for name in settings.charging.qos_factors]
    named += [
        (key, name, f"Rate {number}")
        for number, rate in enumerate(settings.rates, 1)
        for key, names in rate.conditions.items()
        for name in names
        if key != "cluster"
    ]
    meant = {(key, name) for key, name, _ in named}
    for key, name, where in named:
        # A name that is only unused is no fault, as that of a queue yet to open.
        if name not in (known := _values(held, key)):
            others = {each.lower(): each for each in known if (key, each) not in meant}
            if words.nearest(name.lower(), others, cutoff=0.8):
                hint = words.nearest(name.lower(), others.values(), cutoff=0)
                yield f"{where} names the {_CONDITIONS[key]} {name!r}, which no run has.{hint}"


def _values(held: Sequence[Runs], key: str) -> set[str]:
    return {value for runs in held for value in jobs.values_of(runs, key)}
