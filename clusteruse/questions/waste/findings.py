"""Apply the rules: what each user wasted under each, and their worst jobs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.fields import DIMENSIONS
from clusteruse.notice_settings import JobLimits, Limits
from clusteruse.questions import jobs
from clusteruse.questions.gpus.board import NOBODY, UNKNOWN_USER
from clusteruse.questions.waste.rules import (
    CORE_RULES,
    IDLE_GPUS,
    JOB_RULES,
    RULES,
    Row,
    Rule,
    with_most,
)
from clusteruse.timeline.runs import Runs
from clusteruse.windows import TICK, Timed, Window, micros
from logparse.events.hostlist import expand

if TYPE_CHECKING:
    from clusteruse.questions.gpus.history import History

WORST = 5  # jobs of a finding that are named
_SHOWN = (
    *("id", "name", "end", "cores", "nodes", "run_seconds", "time_limit", "cpu_seconds"),
    *("memory_requested", "memory_used"),
)
_LABELS = ("user", "cluster", "queue", "state", "qos", "account", "group")
_USER, _WASTED, _HOUR = pl.col("user"), pl.col("wasted"), 3.6e9
_SINCE, _UNTIL = pl.col("since"), pl.col("until")


@dataclass(frozen=True)
class Finding:
    """One user under one rule. It is there if the rule could judge any of their jobs."""

    rule: Rule
    wasted: float
    whole: float  # all of theirs that the rule judged, in the same unit
    jobs: int  # those that it fired on
    worst: Sequence[Row]

    @property
    def percent(self) -> float:
        return 100 * self.wasted / self.whole

    def reaches(self, limits: Limits) -> bool:
        is_enough = self.wasted >= limits.hours and self.jobs >= limits.jobs
        return is_enough and self.percent >= limits.share_percent


@dataclass(frozen=True)
class Whose:
    """The users to judge, each over a window of their own."""

    windows: Mapping[str, Window]
    others: Window | None = None  # that of everyone else, if they are judged too
    by_submission: bool = False  # whether a job belongs where it was submitted, and not ended

    @property
    def span(self) -> Window:
        every = [*self.windows.values(), *filter(None, [self.others])]
        return Window(min(each.start for each in every), max(each.end for each in every))

    def edge(self, index: int) -> pl.Expr:
        """The start or end of the window of a row's user, in microseconds."""
        own = {user: micros(window.ends[index]) for user, window in self.windows.items()}
        usual = pl.lit(self.others and micros(self.others.ends[index]), pl.Int64)
        return _USER.cast(pl.String).replace_strict(own, default=usual) if own else usual


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the logs of one cluster, or of all, record for the rules to judge."""

    dataset: Dataset
    cluster: str | None = None

    def __post_init__(self) -> None:
        if self.dataset.viewer:  # whose settings have neither the thresholds nor the exemptions
            raise InputError("notices are for staff alone")

    @cached_property
    def runs(self) -> Runs | None:
        has_gpus_alone = not self.dataset.accounted and self.gpus and self.cluster is None
        return None if has_gpus_alone else self.dataset.runs(self.cluster)

    @cached_property
    def gpus(self) -> "History | None":
        if not self.dataset.has_gpus:
            return None
        from clusteruse.questions.gpus.history import history

        return history(self.dataset)

    @property
    def timed(self) -> Timed:
        timed = self.runs or self.gpus
        assert timed is not None
        return timed

    @property
    def is_one_of_several(self) -> bool:
        return bool(self.runs and len(self.runs.clusters) < len(self.runs.jobs.spans))

    def limits(self, rule: Rule) -> Limits:
        limits: Limits = getattr(self.dataset.settings.notices, rule.key)
        return limits

    @cached_property
    def rules(self) -> list[Rule]:
        """Those that are switched on, and that these logs record enough for."""
        recorded = jobs.site_has(self.runs) if self.runs else frozenset()
        able: list[Rule] = [r for r in JOB_RULES if recorded >= {"user", *r.needs}]
        if self.dataset.gpus and self.gpus:
            readings = self.dataset.gpus.rows
            able += [IDLE_GPUS] * all(readings[name].count() for name in ("users", "util_pct"))
        return [rule for rule in able if self.limits(rule).enabled]

    @property
    def unrecorded(self) -> list[Rule]:
        """Those that are switched on, and cannot be applied."""
        return [r for r in RULES.values() if self.limits(r).enabled and r not in self.rules]

    def shown(self, kind: str, name: str) -> str:
        """A name from the settings or the record, as the Dataset has it."""
        pseudonyms = self.dataset.pseudonyms
        return pseudonyms.of(kind, name) if pseudonyms and DIMENSIONS[kind].personal else name

    def exempt_names(self, rule: Rule, key: str) -> list[str]:
        tables = (self.dataset.settings.notices.exempt, self.limits(rule).exempt)
        return [self.shown(key, name) for each in tables for name in each.by_dimension()[key]]

    def is_exempt(self, rule: Rule) -> pl.Expr:
        tests = [pl.lit(False)]
        for key in ("user", "account", "queue", "qos"):
            if names := self.exempt_names(rule, key):
                under = self.dataset.organization.under
                tests.append(under(names) if key == "account" else pl.col(key).is_in(names))
        return pl.any_horizontal(tests).fill_null(False)

    def findings(self, whose: Whose) -> dict[str, dict[str, Finding]]:
        """By user, and by the key of the rule."""
        by_user: dict[str, dict[str, Finding]] = {}
        if not (whose.windows or whose.others):
            return by_user
        judged = list(_judged_runs(self, whose))
        if IDLE_GPUS in self.rules:
            judged.append((IDLE_GPUS, _judged_gpus(self, whose)))
        for rule, rows in judged:
            totals = rows.group_by("user").agg(pl.sum("wasted", "whole"), jobs=_WASTED.count())
            ranked = rows.drop_nulls("wasted").sort("wasted", "end", "id", descending=True)
            ranked = ranked if rule is IDLE_GPUS else with_most(ranked)
            worst = ranked.group_by("user").head(WORST).rows_by_key("user", named=True)
            for user, wasted, whole, fired in totals.filter(pl.col("whole") > 0).iter_rows():
                finding = Finding(rule, wasted, whole, fired, worst.get(user, []))
                by_user.setdefault(user, {})[rule.key] = finding
        return by_user


def _judged_runs(evidence: Evidence, whose: Whose) -> Iterator[tuple[Rule, pl.DataFrame]]:
    """For each rule, the runs that it judges: their `whole` hours, and `wasted` where it fires."""
    runs, rules = evidence.runs, [rule for rule in JOB_RULES if rule in evidence.rules]
    if runs is None or not rules:
        return
    notices = evidence.dataset.settings.notices
    limits: dict[Rule, JobLimits] = {rule: getattr(notices, rule.key) for rule in JOB_RULES}
    shortest = max(1, 60 * min(limits[rule].minutes for rule in rules))
    rows = _ended(runs, whose, shortest)

    fires = {rule: rule.fires(limits[rule]).fill_null(False) for rule in JOB_RULES}
    for rule in rules:
        states = [state.upper() for state in limits[rule].states]
        is_judged = pl.col("state").is_in(states) & ~evidence.is_exempt(rule)
        is_judged &= pl.col("run_seconds") >= 60 * limits[rule].minutes
        # An earlier rule keeps its runs even where it is off or exempts them.
        earlier = CORE_RULES[: CORE_RULES.index(rule)] if rule in CORE_RULES else ()
        wasted = pl.when(fires[rule], *(~fires[each] for each in earlier)).then(rule.wasted)
        judged = rows.lazy().with_columns(whole=rule.whole, wasted=wasted)
        judged = judged.filter(is_judged, pl.col("whole") > 0)
        yield rule, judged.select("user", "whole", "wasted", *_SHOWN).collect()


def _ended(runs: Runs, whose: Whose, shortest: float) -> pl.DataFrame:
    """The users' runs, beside what the rules must know of their queues."""
    span, nodes, queue = whose.span, pl.col("nodes"), ["cluster", "queue"]
    # A run that was paused or resized has no one size to judge.
    ended = runs.within(span).filter("ended", "opens", pl.col("run_seconds") > 0)
    ended = ended.with_columns(day=_UNTIL // 86_400_000_000)
    queues = (
        ended.group_by(*queue, "day")
        .agg(
            node_cores=(pl.coalesce("held_cores", "cores") / nodes).filter(nodes > 0).max(),
            node_memory=(pl.col("memory_requested") / nodes).filter(nodes > 0).max(),
            has_cpu_time=pl.col("cpu_seconds").max() > 0,
        )
        .collect(engine="streaming")
        .with_columns(pl.col("node_cores", "node_memory").max().over(queue))
    )
    at = pl.coalesce("submit", "start").dt.epoch("us") if whose.by_submission else _UNTIL
    chosen = at > whose.edge(0), whose.edge(1) >= _UNTIL, pl.col("run_seconds") >= shortest
    own = ended.filter(_USER.is_not_null(), *chosen).select(*_LABELS, *_SHOWN, "gpus", "day")
    joined = own.join(queues.lazy(), on=[*queue, "day"], nulls_equal=True)
    return joined.collect(engine="streaming")


def _judged_gpus(evidence: Evidence, whose: Whose) -> pl.DataFrame:
    """Each stretch in which a user held a GPU, as `_judged_runs` has runs."""
    past, limits = evidence.gpus, evidence.dataset.settings.gpus
    assert past is not None
    holders = [
        (state, user, share)
        for state, shares in enumerate(past.states)
        for user, share in shares.items()
        if user not in (*NOBODY, UNKNOWN_USER, *evidence.exempt_names(IDLE_GPUS, "user"))
    ]
    schema = {"state": past.intervals["state"].dtype, "user": pl.String(), "share": pl.Float64()}
    gpus = pl.DataFrame(
        [(number, *key) for key, number in past.gpus.items()],
        {"gpu": past.intervals["gpu"].dtype, "server": pl.String, "device": pl.String},
        orient="row",
    )
    same = pl.all_horizontal(
        pl.col(name) == pl.col(name).shift() for name in ("user", "gpu", "idle")
    )
    # A missed poll is bridged, though its time does not count.
    same &= _SINCE - _UNTIL.shift() <= timedelta(minutes=limits.stale_minutes) // TICK
    span, length = whose.span, _UNTIL - _SINCE
    stretches = (
        past.intervals.filter(
            pl.col("end") > micros(span.start), pl.col("start") < micros(span.end)
        )
        .join(pl.DataFrame(holders, schema, orient="row"), on="state")
        .with_columns(first=whose.edge(0), final=whose.edge(1))
        .drop_nulls("first")
        .with_columns(
            since=pl.max_horizontal("start", "first"), until=pl.min_horizontal("end", "final")
        )
        .filter(length > 0)
        .sort("user", "gpu", "since")
        .group_by((~same.fill_null(False)).cum_sum().alias("stretch"))
        .agg(
            pl.first("user", "gpu", "idle"),
            *(_SINCE.min(), _UNTIL.max()),
            idle_seconds=length.sum() / 1e6,
            whole=(length * pl.col("share")).sum() / _HOUR,
        )
        .join(gpus, on="gpu")
    )
    is_long = pl.col("idle") & (pl.col("idle_seconds") > 60 * limits.idle_minutes)
    return _with_jobs(evidence, stretches, span).with_columns(
        wasted=pl.when(is_long).then("whole"), end=_UNTIL.cast(pl.Datetime("us"))
    )


def _with_jobs(evidence: Evidence, stretches: pl.DataFrame, span: Window) -> pl.DataFrame:
    """Name a stretch's job if its user had just one on that host, and drop those of exempt jobs."""
    runs, unknown = evidence.runs, pl.lit(None, pl.String)
    if runs is None or evidence.gpus is None or runs.clock != evidence.gpus.clock:
        return stretches.with_columns(id=unknown, name=unknown)
    held = (
        runs.within(span)
        .filter(pl.col("gpus") > 0, pl.col("hosts").is_not_null())
        .with_columns(is_exempt=evidence.is_exempt(IDLE_GPUS))
        .select(
            _USER.cast(pl.String), "id", "name", "hosts", "is_exempt", began=_SINCE, left=_UNTIL
        )
        .filter(_USER.is_in(stretches["user"].unique().implode()))
        .collect()
    )
    host = pl.col("server").str.split(".").list.first().alias("host")
    places = pl.DataFrame(
        [(listed, each) for listed in held["hosts"].unique() for each in _hosts(listed)],
        {"hosts": pl.String, "server": pl.String},
        orient="row",
    )
    is_one = pl.col("id").n_unique() == 1
    matched = (
        stretches.lazy()
        .select("stretch", "user", "since", "until", host)
        .join(held.join(places.select("hosts", host), on="hosts").lazy(), on=["user", "host"])
        .filter(pl.col("began") < _UNTIL, pl.col("left") > _SINCE)
        .group_by("stretch")
        .agg(pl.any("is_exempt"), *(pl.when(is_one).then(pl.first(n)) for n in ("id", "name")))
        .collect(engine="streaming")
    )
    # Readings name no cluster, so of several, only a job shows that a host is this one's.
    joined = stretches.join(matched, "stretch", "inner" if evidence.is_one_of_several else "left")
    return joined.filter(~pl.col("is_exempt").fill_null(False))


def _hosts(listed: str) -> list[str]:
    with suppress(ValueError):
        return expand(listed)
    return []
