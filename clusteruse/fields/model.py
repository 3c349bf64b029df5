"""What a metric and a dimension are."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

import polars as pl

from clusteruse import words
from clusteruse.charging import half_up
from clusteruse.windows import Clock, Window


class Unit(StrEnum):
    HOURS = "hours"
    JOBS = "jobs"
    KWH = "kWh"
    KG = "kg"
    CHARGE = "charge"  # money or service units, as the settings say
    COUNT = "count"  # of things that groups can share, as users
    MEAN = "mean"
    RATIO = "ratio"
    PERCENT = "%"
    SECONDS = "s"
    TIME = "time"


_FORMATS: dict[Unit, Callable[[float], str]] = {
    Unit.PERCENT: words.percent,
    Unit.SECONDS: words.duration,
    Unit.RATIO: "{:,.2f}".format,
    Unit.CHARGE: lambda amount: f"{half_up(amount):,f}",
}


@dataclass(frozen=True, eq=False)
class Metric:
    key: str
    label: str
    unit: Unit
    help: str
    expr: pl.Expr | None = None  # aggregates the question's rows, unless the question works it out
    needs: tuple[str, ...] = ()  # columns without which it is not recorded
    topic: Literal["use", "efficiency", "span", "records"] = "use"
    resource: str | None = None  # what it is the hours of, which makes it a measure to stack
    coverage: str | None = None  # the metric that says how much of a window a share rests on
    better: Literal["more", "less"] | None = None
    unless_zero: bool = False  # whether a report leaves it out at a site that has none
    # The runs that it is about, and the test for those of them that record what it needs.
    rests_on: tuple[pl.Expr, pl.Expr] | None = None

    @property
    def adds_up(self) -> bool:
        return self.unit in (Unit.HOURS, Unit.JOBS, Unit.KWH, Unit.KG, Unit.CHARGE)

    def text(self, value: Any) -> str:
        """Write a value as every page, command and report does."""
        written = _FORMATS.get(self.unit, words.number)
        return words.Figure(words.NOT_RECORDED if value is None else written(value))


@dataclass(frozen=True, eq=False)
class Dimension:
    key: str
    label: str
    expr: pl.Expr
    help: str = "As recorded"  # of its values
    needs: tuple[str, ...] = ()  # columns without which it is not offered
    personal: bool = False  # whether its values are names, which a Dataset anonymizes
    ranked: bool = False  # whether the Jobs page offers it
    parameter: str | None = None  # its filter in a URL. One that has it is also a flag
    classes: tuple[str, ...] = ()  # the labels, in order, where `expr` numbers classes
    # For a dimension of time: a window's buckets, and the name of each from the instant it starts.
    edges: Callable[[Window, Clock], pl.Series] | None = None
    names: Callable[[pl.Series, Clock], pl.Series] | None = None
    real_names: Mapping[str, str] = field(default_factory=dict)  # of some of its values
    shows_keys: bool = True  # whether a value stands beside its real name
    withheld: str | None = None  # the value that stands for all those that a viewer may not see

    def text(self, value: str | None) -> str:
        if value is None:
            return words.NOT_RECORDED
        if value not in self.real_names:
            return value
        return self.real_names[value] + f" ({value})" * self.shows_keys


Field = Dimension | Metric


def by_key(*fields: Any) -> dict[str, Any]:
    return {field.key: field for field in fields}


def percent_of(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    return pl.when(whole > 0).then(100 * part / whole)
