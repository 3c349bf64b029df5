"""Any figure by any dimension, of one cluster or of several together.

The Explore page, `query`, /api/query and `clusteruse.open` all come here with the same Query.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from operator import itemgetter

import polars as pl

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.fields import DIMENSIONS, METRICS, UTILIZATION, Dimension, Metric
from clusteruse.query import Answer, Query
from clusteruse.questions import job_list, jobs, pricing, quality, spelling
from clusteruse.questions.grouping import Basis, Grouping, Part, cut
from clusteruse.settings import Settings
from clusteruse.timeline.runs import Runs
from clusteruse.windows import TICK, Clock, Window, extent, span_of
from clusteruse.words import NOT_RECORDED

ALL_CLUSTERS = "all"
MOST_ROWS = 1_000_000  # of an answer; a spreadsheet holds a few more
_FEW_BUCKETS = 200  # up to this, an answer's size is told as quickly by working it out
_MOST_ALIKE = 20_000  # values to search for one like a slip; job names run to millions
_TOO_LARGE = (
    f"that answer would have over {MOST_ROWS:,} rows; "
    "ask for a shorter window, longer time buckets or fewer groupings"
)


def is_together(query: Query) -> bool:
    """Whether a question asks for several clusters at once."""
    return query.cluster == ALL_CLUSTERS or (
        query.cluster is None and "cluster" in (*query.by, *query.where, *query.exclude)
    )


def settings_for(settings: Settings, query: Query) -> Sequence[Settings]:
    """Whose logs a question needs: one of the named clusters', or all."""
    if is_together(query) and query.cluster not in (each.cluster for each in settings.clusters):
        return settings.each_store
    try:
        return [settings.pick(query.cluster)[0]]
    except InputError as error:
        raise InputError(f"{error}; or ask them together, with --cluster all") from error


@dataclass(frozen=True)
class _Span:
    """All the records that are asked, on the clock of some of them."""

    clock: Clock
    first: datetime
    newest: datetime

    @property
    def end(self) -> datetime:
        return self.newest


@dataclass(frozen=True, eq=False)
class Selection:
    """The runs that a question's cluster, window and filters pick."""

    parts: list[tuple[Dataset, Part]]
    window: Window
    clock: Clock
    span: Window  # of the records
    notes: list[str]
    is_on_record: bool  # whether the clusters that are asked have records of the time that is

    def table(self, start: int = 0, length: int | None = None) -> pl.DataFrame:
        """The list of `jobs --list`, or a page of it. Clusters follow one another."""
        tables, zones = [], {part.runs.clock for _, part in self.parts}
        for dataset, part, rows in self._listed():
            if dataset.settings.is_named:  # whatever its records call it
                rows = rows.with_columns(cluster=part.columns["cluster"])
            table = job_list.run_table(part.runs, job_list.in_order(rows).slice(start, length))
            walls = pl.selectors.datetime().dt.replace_time_zone(None)
            tables.append(table if len(zones) == 1 else table.with_columns(walls))
            start = max(0, start - _count(rows)) if start else 0
            length = None if length is None else length - table.height
        return pl.concat(tables, how="diagonal")  # only some clusters may have real names

    def count(self) -> int:
        return sum(_count(rows) for _, _, rows in self._listed())

    def _listed(self) -> Iterator[tuple[Dataset, Part, pl.LazyFrame]]:
        for dataset, own in groupby(self.parts, itemgetter(0)):
            parts = [part for _, part in own]
            yield dataset, parts[0], _once([part.runs.own.listed(part.window) for part in parts])


def _once(intervals: list[pl.LazyFrame]) -> pl.LazyFrame:
    """One row for each run, with its hours in all the intervals that a filter by time leaves."""
    if len(intervals) == 1:
        return intervals[0]
    place = pl.when(pl.col("start").is_null()).then(pl.struct("file", "line"))
    run = pl.struct("cluster", "id", "start", place=place)
    use = pl.col("core_seconds", "node_seconds", "gpu_seconds")
    summed = pl.when(use.is_not_null()).then((use * pl.col("share")).sum().over(run))
    return pl.concat(intervals).with_columns(summed, share=1.0).filter(run.is_first_distinct())


def _count(rows: pl.LazyFrame) -> int:
    count: int = rows.select(pl.len()).collect().item()
    return count


def dimensions_in(datasets: Iterable[Dataset]) -> dict[str, Dimension]:
    """Those that any of them has, with the real names that any of them knows."""
    found: dict[str, Dimension] = {}
    for key, each in (item for dataset in datasets for item in dataset.dimensions.items()):
        if (known := found.setdefault(key, each)) is not each and each.real_names:
            found[key] = replace(known, real_names={**each.real_names, **known.real_names})
    return found


def select(datasets: Sequence[Dataset], query: Query) -> Selection:
    """Each cluster keeps its own days, so that a centre's month is the sum of its clusters'."""
    held, notes = _clusters(datasets, query)
    spelling.check_dimensions(query, dimensions_in(datasets))
    spans = {dataset: _span(runs, query) for dataset, runs in held}
    first, newest = min(s.start for s in spans.values()), max(s.end for s in spans.values())
    notes += jobs.of_others(datasets[0], query)
    notes += _unmatched([runs for _, runs in held], query)
    names = {dataset: _cluster_names(dataset, runs) for dataset, runs in held}
    for name in (*query.where.get("cluster", ()), *query.exclude.get("cluster", ())):
        if name not in (known := [n for each in names.values() for n in each.values()]):
            raise InputError(f"no cluster {name!r} has accounting; there is {words.listed(known)}")
    # A period still counts back from the newest of them all, so that a bar and its filter agree.
    held = [
        each for each in held if any(_is_asked(n, query) for n in names[each[0]].values())
    ] or held
    lead = _Span(held[0][1].clock, first, newest)
    window, span, parts = query.window_in(lead), Window(first, newest), []
    is_on_record = False
    for dataset, runs in held:
        own = query.window_in(replace(lead, clock=runs.clock)).within(span)
        chosen = jobs.filtered(runs, _by_recorded_name(query, names[dataset]))
        columns = {"cluster": _cluster_column(names[dataset]), **settings_columns(dataset)}
        intervals = _intervals(own, runs.clock, query) if own else []
        if recorded := own and own.within(spans[dataset]):
            is_on_record |= bool(_intervals(recorded, runs.clock, query.but(exclude={})))
        nothing = Part(chosen.where(pl.lit(False)), Window(newest, newest + TICK), columns)
        parts += [(dataset, Part(chosen, each, columns)) for each in intervals]
        parts += [(dataset, nothing)] * (not intervals)
        notes += jobs.runaway_notes(chosen)
    if len(zones := dict.fromkeys(runs.clock.label for _, runs in held)) > 1:
        notes.append(f"Each cluster keeps the days of its own clock: {', '.join(zones)}.")
    if not is_on_record:
        since, until = zip(*(spans[dataset].ends for dataset, _ in held), strict=True)
        logs = extent(_Span(lead.clock, min(since), max(until)))
        notes.append(f"Nothing is on record in that window; {logs}.")
    elif (inside := window.within(span)) and inside.length < 0.97 * window.length:
        notes.append(f"The records cover only {span_of(inside, lead.clock)} of that window.")
    elif all(part.window.start == newest for _, part in parts):
        notes.append("The filters leave no time of that window.")
    return Selection(parts, window, lead.clock, span, notes, is_on_record)


def settings_columns(dataset: Dataset) -> dict[str, pl.Expr]:
    """What metrics read from the settings, as columns of a Part."""
    factor = dataset.settings.co2_kg_per_kwh
    return {} if factor is None else {"co2_kg_per_kwh": pl.lit(factor, pl.Float64)}


def _clusters(
    datasets: Sequence[Dataset], query: Query
) -> tuple[list[tuple[Dataset, Runs]], list[str]]:
    """The runs of each Dataset that has any, and what a reader should know of their logs."""
    if len(datasets) == 1:
        (dataset,) = datasets
        asks_all = query.cluster == ALL_CLUSTERS and ALL_CLUSTERS not in dataset.accounted
        is_own = dataset.settings.is_named and query.cluster == dataset.settings.cluster
        runs = dataset.runs(None if asks_all or is_own else query.cluster)
        names = dict.fromkeys(_cluster_names(dataset, runs).values())
        notes = quality.losses(dataset)
        if len(names) > 1 and not is_together(query):
            notes.append(f"This adds up the clusters {words.listed(names, in_prose=True)}.")
        return [(dataset, runs)], notes
    held, notes = [], []
    for dataset in datasets:
        notes += [type(n)(f"{dataset.settings.cluster}: {n}") for n in quality.losses(dataset)]
        if dataset.accounted:
            held.append((dataset, dataset.runs()))
        else:
            notes.append(f"{dataset.settings.cluster} is left out: it has no job accounting.")
    if not held:
        raise InputError(datasets[0].why_empty("job accounting"))
    return held, notes


def _span(runs: Runs, query: Query) -> Window:
    """With submissions where they are asked for, so that All holds each."""
    submit = _first_submit(runs) if "submitted_jobs" in query.metrics else None
    return Window(min(runs.first, submit or runs.first), runs.newest)


def _first_submit(runs: Runs) -> datetime | None:
    first: datetime | None = runs.shared(
        "first submit", lambda every: every.rows.select(pl.col("submit").min()).collect().item()
    )
    return first


def _cluster_names(dataset: Dataset, runs: Runs) -> dict[str | None, str]:
    """What the records call each cluster, and what the user does."""
    own = set(runs.clusters)
    return {
        each: name for name, known in dataset.accounted.items() for each in known if each in own
    }


def _cluster_column(names: dict[str | None, str]) -> pl.Expr:
    if len(names) == 1:
        return pl.lit(next(iter(names.values())), pl.Categorical)
    return pl.col("cluster").fill_null(names[None]) if None in names else pl.col("cluster")


def _is_asked(cluster: str, query: Query) -> bool:
    wanted = query.where.get("cluster") or [cluster]
    return cluster in wanted and cluster not in query.exclude.get("cluster", ())


def _by_recorded_name(query: Query, names: dict[str | None, str]) -> Query:
    """Turn filters by cluster into one that leaves out the others, as the records name them."""
    others = [each or NOT_RECORDED for each, name in names.items() if not _is_asked(name, query)]
    where, exclude = {**query.where, "cluster": ()}, {**query.exclude, "cluster": others}
    return query.but(where=where, exclude=exclude)


def _intervals(window: Window, clock: Clock, query: Query) -> list[Window]:
    """The parts of a window that pass the filters by time."""
    filters = [
        (DIMENSIONS[key], list(values), wanted)
        for wanted, each in ((True, query.where), (False, query.exclude))
        for key, values in each.items()
        if key in DIMENSIONS and DIMENSIONS[key].edges
    ]
    if not filters:
        return [window]
    edges, names = cut(window, clock, [dimension for dimension, _, _ in filters])
    tests = (names[each.key].is_in(values) == wanted for each, values, wanted in filters)
    passes = pl.select(pl.all_horizontal(tests)).to_series()
    runs_of = ((kept, list(places)) for kept, places in groupby(range(len(passes)), passes.item))
    return [Window(edges[places[0]], edges[places[-1] + 1]) for kept, places in runs_of if kept]


def _unmatched(held: Sequence[Runs], query: Query) -> Iterator[str]:
    """A filter's value that no run has is more likely a slip than a question."""
    for key, values in (*query.where.items(), *query.exclude.items()):
        dimension = jobs.dimension(held[0], key)
        if dimension.classes or dimension.edges or key in ("cluster", "phase"):
            continue
        known = pl.concat(_values(runs, key) for runs in held)
        for value in values:
            if not known.is_in([value, f"{value}:0"] if key == "exit_code" else [value]).any():
                yield f"No run has the {key} {value!r}.{words.nearest(value, known[:_MOST_ALIKE])}"


def _values(runs: Runs, key: str) -> pl.Series:
    """Those of waiting jobs too, which count as submitted."""

    def distinct(every: Runs) -> pl.Series:
        values = every.rows.select(DIMENSIONS[key].expr.unique(maintain_order=True))
        return values.collect().to_series().cast(pl.String).fill_null(NOT_RECORDED)

    if key not in DIMENSIONS:
        return pl.Series([*jobs.values_of(runs, key), runs.organization.elsewhere])
    above = [*runs.organization.parents, runs.organization.root] if key == "account" else []
    above = above if runs.organization.accounts else []
    return pl.concat([runs.shared(f"every {key}", distinct), pl.Series(above, dtype=pl.String)])


def ask(datasets: Sequence[Dataset], query: Query) -> Answer:
    """Groups of time or of classes come in order, and others by the first metric."""
    return answer_for(select(datasets, query), query)


def answer_for(selection: Selection, query: Query) -> Answer:
    datasets = list(dict.fromkeys(dataset for dataset, _ in selection.parts))
    known, charging = dimensions_in(datasets), datasets[0].settings.charging
    metrics = [pricing.in_unit(METRICS[key], charging) for key in query.metrics]
    by, notes = [known[key] for key in query.by], list(selection.notes)
    # Utilization is a share of core-hours, and has their groups.
    summed = [METRICS["core_hours"] if each is UTILIZATION else each for each in metrics]
    parts = [part for _, part in selection.parts]
    if "charge" in query.metrics:
        parts = [part for each in selection.parts for part in pricing.priced(*each)]
    grouping = Grouping(parts, list(dict.fromkeys(summed)), by, thorough=True)
    _refuse_if_large(grouping)
    frame, total = grouping.groups, grouping.total
    if UTILIZATION in metrics:
        from clusteruse.questions.utilization import with_utilization  # which loads NumPy

        frame, whole, caveats = with_utilization(frame, selection.parts, by, query)
        total, notes = total | {UTILIZATION.key: whole}, notes + caveats
    if not selection.is_on_record:  # unknown, and not zero
        frame = frame.with_columns(pl.when(False).then(pl.col(query.metrics)))
        total = dict.fromkeys(total)
    frame = grouping.in_order(frame, metrics[0].key) if by else frame
    bases = {
        each.key: grouping.bases[own.key]
        for each, own in zip(metrics, summed, strict=True)
        if own.key in grouping.bases
    }
    notes += _caveats([each for each in metrics if each.key != "charge"], bases, parts)
    if "charge" in query.metrics:
        notes += pricing.notes(datasets, parts, "charge" in bases)
    answer = Answer(
        _tidy(frame.select(*query.by, *query.metrics)),
        (*by, *metrics),
        selection.window,
        selection.clock,
        lambda: _tidy(pl.DataFrame([total]).select(query.metrics)).row(0, named=True),
        notes=tuple(notes),
        rests_on={key: basis.runs for key, basis in bases.items()},
    )
    return (_top(answer, selection, query) if query.top and by else answer).with_real_names()


def _tidy(figures: pl.DataFrame) -> pl.DataFrame:
    """Drop the last digits, which depend on the order of a sum: 2, and not 1.9999999999999998."""
    return figures.with_columns(pl.col(pl.Float64).round_sig_figs(12))


def _refuse_if_large(grouping: Grouping) -> None:
    buckets = sum(len(each.edges) - 1 for each in grouping.buckets)
    has_others = any(not each.edges for each in grouping.by)
    if buckets > _FEW_BUCKETS and (grouping.size() if has_others else buckets) > MOST_ROWS:
        raise InputError(_TOO_LARGE)
    if grouping.groups.height > MOST_ROWS:
        raise InputError(_TOO_LARGE)


def _caveats(metrics: list[Metric], bases: dict[str, Basis], parts: list[Part]) -> Iterator[str]:
    for metric in metrics:
        basis = bases.get(metric.key)
        if metric.key == "co2_kg" and "co2_kg_per_kwh" not in parts[0].columns:
            yield f"{metric.label}: set co2_kg_per_kwh in clusteruse.toml."
        elif basis and not basis.runs:
            yield f"{metric.label}: none of these runs records it."
        elif basis:
            share = basis.core_hours
            holding = (
                "" if share is None else f", which hold {words.percent(share)} of the core-hours"
            )
            yield f"{metric.label}: rests on {words.percent(basis.runs)} of the runs{holding}."


def _top(answer: Answer, selection: Selection, query: Query) -> Answer:
    """Keep the groups with the most of the first metric, each with all of its time buckets."""
    names = tuple(key for key in query.by if not answer.dimensions[key].edges) or query.by
    whole = answer
    if names != query.by and not METRICS[query.metrics[0]].adds_up:
        whole = answer_for(selection, query.but(metrics=query.metrics[:1], by=names, top=None))
    leaders = whole.leaders(*names)
    kept = leaders.head(min(query.top or 0, leaders.height))
    rows = kept.join(answer.frame, names, nulls_equal=True, maintain_order="left_right")
    left_out = f"These are the top {kept.height:,} of {leaders.height:,}. The total is of them all."
    notes = (*answer.notes, *[left_out] * (kept.height < leaders.height))
    return replace(answer, frame=rows.select(answer.frame.columns), notes=notes)
