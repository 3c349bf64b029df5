"""A question and its answer. Pages, commands, routes and the report ask one and show the other."""

import html
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from clusteruse import words
from clusteruse.fields import Dimension, Field, Metric, Unit
from clusteruse.windows import Clock, Timed, Window, find_window, span_of
from clusteruse.words import NOT_RECORDED

SHARE, IS_REST = "share", "is_rest"  # the columns that ranking adds
_SHOWN_GROUPS = 30  # in a notebook or at a prompt


@dataclass(frozen=True)
class Query:
    cluster: str | None = None
    queue: str | None = None  # one that has snapshots of its own
    source: str | None = None  # snapshots where there are any and accounting elsewhere, if None
    period: str = "all"
    start: str | None = None  # as typed
    end: str | None = None
    month: str | None = None
    window: Window | None = None  # in place of those four
    metrics: tuple[str, ...] = ()  # all of the question's, if empty
    by: tuple[str, ...] = ()
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)  # any of the values, for each
    exclude: Mapping[str, Sequence[str]] = field(default_factory=dict)  # none of the values
    top: int | None = None  # the groups to keep, ranked by the first metric
    running: bool = True  # whether hours include the jobs that have not ended

    def window_in(self, data: Timed) -> Window:
        return self.window or find_window(data, self.period, self.start, self.end, self.month)

    @property
    def is_filtered(self) -> bool:
        return any([*self.where.values(), *self.exclude.values()])

    def but(self, **changes: Any) -> "Query":
        return replace(self, **changes)


class Change(NamedTuple):
    """A figure against that of an earlier period."""

    size: float | None  # None where the two are not equally well recorded
    unit: str = ""

    @property
    def text(self) -> str:
        """Empty for no change."""
        if not self.size:
            return ""
        size = f"{abs(self.size):,.1f}" if self.unit else words.number(abs(self.size))
        return f"{'+' if self.size > 0 else '−'}{size}{self.unit}"


@dataclass(frozen=True, eq=False, repr=False)
class Answer:
    """The figures that a question asked for: `frame`, `total` and `notes`."""

    frame: pl.DataFrame  # a row for each group, or the one row of the total
    fields: tuple[Field, ...]
    window: Window
    clock: Clock
    totalled: Callable[[], dict[str, Any]]  # called only if `total` is asked for
    coverage: float = 100.0  # the percentage of the window that totals rest on
    notes: tuple[str, ...] = ()  # what a reader of the figures should know
    # For each metric that only some runs record, the percentage of the runs that do. Of a
    # timeline, the percentage of the window, for those that rest on less of it than the others.
    rests_on: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def total(self) -> dict[str, Any]:
        """Each metric over all the groups, and what else the question says of the whole."""
        return self.totalled()

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return {each.key: each for each in self.fields if isinstance(each, Metric)}

    @property
    def dimensions(self) -> dict[str, Dimension]:
        return {each.key: each for each in self.fields if isinstance(each, Dimension)}

    @property
    def named(self) -> pl.DataFrame:
        """The frame with its one dimension as `name`, as JSON and CSV have it."""
        frame = self.with_real_names().frame
        added = [name for name in frame.columns if name not in self.frame]
        return frame.select(*self.frame.columns, *added).rename(
            dict.fromkeys(self.dimensions, "name")
        )

    def with_real_names(self) -> "Answer":
        """The same, with a column such as `user_name` after each dimension that has real names."""
        columns: list[pl.Expr] = []
        for key in self.frame.columns:
            columns.append(pl.col(key))
            names = key in self.dimensions and self.dimensions[key].real_names
            if names and f"{key}_name" not in self.frame:
                real = pl.col(key).replace_strict(names, default=None, return_dtype=pl.String)
                columns.append(real.alias(f"{key}_name"))
        return replace(self, frame=self.frame.select(columns))

    @property
    def span(self) -> str:
        return span_of(self.window, self.clock)

    def text(self, key: str) -> str:
        return self.metrics[key].text(self.total[key])

    def in_words(self) -> "Answer":
        """The same, with a name for the group of the runs that record none."""
        names = (key for key in self.dimensions if self.frame[key].dtype == pl.String)
        return replace(self, frame=self.frame.with_columns(pl.col(names).fill_null(NOT_RECORDED)))

    def cell(self, key: str, value: Any) -> str:
        """A value in words. A figure of no runs at all, as their mean, is a dash."""
        if value is None and key in self.metrics and key not in self.rests_on:
            return words.Figure("–")
        return self._by_key[key].text(value)

    @cached_property
    def _by_key(self) -> dict[str, Field]:
        return {each.key: each for each in self.fields}

    def texts(self, most: int | None = None) -> list[list[str]]:
        """A table in words: the labels, so many of the groups, and the total."""
        groups = self.frame.head(self.frame.height if most is None else most)
        groups = groups.select(key for key in groups.columns if key in self._by_key)
        rows = [[self.cell(key, value) for key, value in row.items()] for row in groups.to_dicts()]
        if self.dimensions:
            blank = [""] * (len(self.fields) - 1)
            if left := self.frame.height - groups.height:
                rows.append([f"{left:,} more", *blank])
            totals = (self.cell(key, self.total[key]) for key in self.metrics)
            rows.append(["Total", *blank[len(self.metrics) :], *totals])
        return [[each.label for each in self.fields], *rows]

    def __repr__(self) -> str:
        from tabulate import tabulate

        sides = ["left" if each.key in self.dimensions else "right" for each in self.fields]
        rows = [map(words.printable, row) for row in self.texts(_SHOWN_GROUPS)]
        table = tabulate(rows, tablefmt="plain", colalign=sides, disable_numparse=True)
        notes = map(words.printable, self.notes)
        return "\n".join([f"{self.span} ({self.clock.label})", table, *notes])

    def _repr_html_(self) -> str:
        """For a notebook, which would take text between two $ for a formula."""

        def row(tag: str, texts: list[str]) -> str:
            sides = ("left" if each.key in self.dimensions else "right" for each in self.fields)
            cells = zip(sides, map(html.escape, texts), strict=True)
            return "<tr>" + "".join(f'<{tag} style="text-align: {s}">{t}</{tag}>' for s, t in cells)

        labels, *rows = self.texts(_SHOWN_GROUPS)
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in self.notes)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{self.span} ({self.clock.label})</p>'
            f"<table><thead>{row('th', labels)}</thead>"
            f"<tbody>{''.join(row('td', each) for each in rows)}</tbody></table>{notes}</div>"
        )

    def leaders(self, *names: str) -> pl.DataFrame:
        """The values of these dimensions, from the most of the first metric to the least."""
        first = pl.col(next(iter(self.metrics)))
        groups = self.frame.group_by(names, maintain_order=True)
        sums = groups.agg(pl.when(first.count() > 0).then(first.sum()))
        return sums.sort(first, descending=True, nulls_last=True, maintain_order=True).select(names)

    def ranked(self, top: int | None = None) -> "Answer":
        """Rank the last dimension by the first metric, and join the groups past `top` into one.

        SHARE is each row's percentage of that metric. Groups with nothing at all are dropped.
        """
        (*outer, name), (first, *_) = self.dimensions, self.metrics
        summed = [key for key, metric in self.metrics.items() if metric.adds_up]
        rows = self.frame.filter(pl.any_horizontal(pl.col(summed) > 0))
        order, withheld = (
            replace(self, frame=rows).leaders(name).to_series(),
            self.dimensions[name].withheld,
        )
        if is_partial := withheld is not None and withheld in order:
            order = order.filter(order.ne_missing(withheld))
        leaders = order.head(top) if top is not None and len(order) > top + 1 else order
        place = pl.col(name).replace_strict(leaders, range(len(leaders)), default=None)
        is_leader = pl.col(name).is_in(leaders.implode())
        kept = rows.filter(is_leader).with_columns(is_rest=False)
        kept = kept.sort(place, maintain_order=True) if kept.height else kept
        others = withheld if is_partial else f"{len(order) - len(leaders):,} others"
        rest = rows.filter(~is_leader).with_columns(pl.lit(others).alias(name), is_rest=True)
        rest = rest.group_by(*outer, name, IS_REST).agg(
            pl.when(pl.col(key).count() > 0).then(pl.col(key).sum()) for key in summed
        )
        share = (100 * pl.col(first) / pl.col(first).sum()).fill_nan(None)
        frame = pl.concat([kept, rest], how="diagonal_relaxed").with_columns(share.alias(SHARE))
        return replace(self, frame=frame)

    def is_as_complete_as(self, other: "Answer") -> bool:
        """Totals grow with the time that was logged, so they compare only at a like coverage."""
        return self.coverage > 0 and math.isclose(self.coverage, other.coverage, rel_tol=0.03)

    def change(self, key: str, before: "Answer") -> Change | None:
        """A metric against an earlier answer. None where there is nothing to compare."""
        metric, now, then = self.metrics[key], self.total[key], before.total[key]
        if now is None or then is None:
            return None
        # Missing job records pass for idle time, so then shares and means depend on coverage too.
        grows = metric.adds_up or metric.unit == Unit.COUNT
        hidden_gaps = self.total.get("silent_days") or before.total.get("silent_days")
        depends = metric.topic != "records" and (grows or hidden_gaps)
        least, most = sorted(each.total.get(metric.coverage or "", 100) for each in (self, before))
        if (depends and not self.is_as_complete_as(before)) or least < most / 2:
            return Change(None)
        if metric.unit == Unit.PERCENT:
            return Change(words.points(now, then), f"{words.SPACE}pts")
        if not metric.adds_up:
            return Change(round(now - then, 1))
        if not then:
            return None if now else Change(0)
        return Change(round(100 * (now / then - 1), 1), "%")


def in_natural_order(names: pl.Expr) -> pl.Expr:
    """What to sort names by, so that case does not count and n9 comes before n10."""
    padded = names.cast(pl.String).str.to_lowercase().str.replace_all("[0-9]+", "0" * 20 + "$0")
    return padded.str.replace_all("0*([0-9]{20})", "$1")


def expressions(metrics: Sequence[Metric], recorded: Collection[str]) -> list[pl.Expr]:
    """The metrics as named expressions. One whose columns the logs lack is null."""
    unknown = pl.lit(None, pl.Float64).first()
    return [
        (metric.expr if set(metric.needs) <= set(recorded) else unknown).alias(metric.key)
        for metric in metrics
        if metric.expr is not None
    ]
