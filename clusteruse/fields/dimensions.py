"""Every way to group and filter runs. An expression reads the columns of `Jobs.runs`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import pairwise

import polars as pl

from clusteruse.fields.jobs import JOB_METRICS, METRICS, WAIT_METRICS
from clusteruse.fields.model import Dimension, by_key
from clusteruse.organization import Account, Organization, Person, Place
from clusteruse.timeline.runs import WAIT, WAITS
from clusteruse.windows import HOUR, Clock, Window, bar_edges, clipped, month_edges, step_edges


def _recorded(key: str, label: str, help: str = "As recorded", **more: object) -> Dimension:
    needs = (key,) * (key not in ("phase", "cluster"))
    return Dimension(key, label, pl.col(key), help, needs, **more)  # type: ignore[arg-type]


def _class_of(value: pl.Expr, limits: Iterable[int]) -> pl.Expr:
    passed = ((value >= limit).cast(pl.UInt8) for limit in limits)
    return pl.sum_horizontal(passed, ignore_nulls=False)


def _counts(
    key: str, label: str, column: str, noun: str, limits: Sequence[int], ranked: bool = False
) -> Dimension:
    """Classes of a count, each up to and including its limit. Below the first is unknown."""
    count = pl.col(column)
    spans = [f"{low + 1}-{high}" if high > low + 1 else high for low, high in pairwise(limits)]
    names = [limits[0], *spans, f"over {limits[-1]}"]
    classes = tuple(f"{name} {noun}{'s' * (name != 1)}" for name in names)
    number = pl.when(count >= limits[0]).then(_class_of(count, (each + 1 for each in limits)))
    return Dimension(
        key, label, number, ", ".join(classes), (column,), ranked=ranked, classes=classes
    )


def _lengths(key: str, label: str, seconds: pl.Expr, *needs: str) -> Dimension:
    """Classes of a length, each up to but not including its limit."""
    limits = {"under 1 min": 60, "1-10 min": 600, "10-60 min": 3600, "1-4 h": 14_400}
    limits |= {"4-12 h": 43_200, "12-24 h": 86_400, "1-3 d": 259_200}
    classes = (*limits, "3 d or more")
    number = _class_of(seconds, limits.values())
    return Dimension(key, label, number, ", ".join(classes), needs, classes=classes)


def _buckets(
    key: str, help: str, edges: Callable[[Window, Clock], pl.Series], name: pl.Expr
) -> Dimension:
    """`name` reads a bucket's `wall` time. Names sort as their times do."""

    def names(starts: pl.Series, clock: Clock) -> pl.Series:
        walls = {"wall": clock.walls(starts), "an_hour_before": clock.walls(starts - HOUR)}
        return pl.DataFrame(walls).select(name).to_series()

    return Dimension(key, key.capitalize(), pl.col("bucket"), help, edges=edges, names=names)


def _every(step: timedelta) -> Callable[[Window, Clock], pl.Series]:
    return lambda window, clock: clipped(step_edges(window, step, clock), window)


_WALL, _NAMES = pl.col("wall").dt, "Names, or pseudonyms with `anonymize`"
_AGAIN = pl.when(pl.col("an_hour_before").dt.hour() == _WALL.hour()).then(pl.lit(" (again)"))

# Those that a user can ask for.
GROUPINGS: dict[str, Dimension] = by_key(
    _recorded("user", "User", _NAMES, personal=True, ranked=True, parameter="users"),
    _recorded("group", "Group", _NAMES, personal=True),
    _recorded("account", "Account", _NAMES, personal=True, ranked=True, parameter="accounts"),
    _recorded("queue", "Queue", ranked=True, parameter="queues"),
    _recorded("qos", "QOS"),
    _recorded("state", "State", "In Slurm's words, as `FAILED`", ranked=True, parameter="states"),
    _recorded("phase", "Phase", "`finished`, `running`, `waiting` or `withdrawn`"),
    _recorded("exit_code", "Exit code", "As the scheduler writes it: `1:0` in Slurm, `271` in PBS"),
    _recorded("name", "Job name", _NAMES, personal=True),
    _recorded("gpu_type", "GPU model"),
    _recorded("reservation", "Reservation", _NAMES, personal=True),
    _recorded("wckey", "WCKey", _NAMES, personal=True),
    _recorded("cluster", "Cluster", "As the settings or the records name it"),
    _counts("size", "Size", "cores", "core", (1, 4, 16, 64, 256, 1024, 4096), ranked=True),
    _counts("node_count", "Node count", "nodes", "node", (1, 2, 4, 8, 16, 64, 256)),
    _counts("gpu_count", "GPU count", "gpus", "GPU", (0, 1, 2, 4, 8, 16, 64)),
    _lengths("run_time", "Run time", pl.col("run_seconds")),
    _lengths("wait", "Wait", WAIT, WAITS),
    _buckets(
        "hour",
        "As `2024-03-04 14:00`. Where the clocks went back, the second ends in `(again)`",
        _every(HOUR),
        pl.concat_str(_WALL.strftime("%Y-%m-%d %H:00"), _AGAIN, ignore_nulls=True),
    ),
    _buckets("day", "As `2024-03-04`", _every(timedelta(days=1)), _WALL.strftime("%Y-%m-%d")),
    _buckets(
        "week",
        "As `2024-03-04`, its Monday",
        _every(timedelta(days=7)),
        _WALL.truncate("1w").dt.strftime("%Y-%m-%d"),
    ),
    _buckets("month", "As `2024-03`", month_edges, _WALL.strftime("%Y-%m")),
    _buckets(
        "quarter",
        "As `2024-Q1`",
        partial(month_edges, months=3),
        pl.format("{}-Q{}", _WALL.year(), _WALL.quarter()),
    ),
    _buckets("year", "As `2024`", partial(month_edges, months=12), _WALL.strftime("%Y")),
)
# And those that only the program's own questions have.
INTERNAL: dict[str, Dimension] = by_key(
    Dimension(
        "bar",
        "Time",
        pl.col("bucket"),
        edges=lambda window, clock: bar_edges(window, clock)[0],
        names=lambda starts, _: pl.int_range(len(starts), eager=True),
    ),
    # Tells a cluster's runs apart.
    Dimension("run", "Run", pl.concat_str("id", "start", separator=" ", ignore_nulls=True)),
)
DIMENSIONS = GROUPINGS | INTERNAL
FILTERS = {each.parameter: each for each in DIMENSIONS.values() if each.parameter}
# Columns that answers and pages add to the groups.
_TAKEN: tuple[str, ...] = (
    "time",
    "share",
    "is_rest",
    "place",
    "bucket",
    "first",
    "last",
    "until",
    "waited",
)
_TAKEN += ("used", "ran", "installed", *JOB_METRICS, *WAIT_METRICS)


def dimensions_of(organization: Organization) -> dict[str, Dimension]:
    """DIMENSIONS with real names, and then the organization's own."""
    return organization.memo(dimensions_of, lambda: _with_own(organization))


def dimension_of(organization: Organization, key: str) -> Dimension:
    """Of several clusters, one may lack a level that another has. Its runs are unassigned."""
    return dimensions_of(organization).get(key) or Dimension(key, key, organization.nowhere)


def own_dimensions(organization: Organization) -> dict[str, Dimension]:
    return {key: each for key, each in dimensions_of(organization).items() if key not in DIMENSIONS}


def _with_own(organization: Organization) -> dict[str, Dimension]:
    def names(entries: Mapping[str, Person | Account]) -> dict[str, str]:
        return {key: each.name for key, each in entries.items() if each.name and each.name != key}

    people, accounts = names(organization.people), names(organization.accounts)
    dimensions = DIMENSIONS | {
        "user": replace(DIMENSIONS["user"], real_names=people),
        "account": replace(DIMENSIONS["account"], real_names=accounts),
    }

    def add(of: str, key: str, label: str, expr: pl.Expr, help: str, named: dict[str, str]) -> str:
        """One whose name is taken says what it is `of`, as `user_group`."""
        while key in (*dimensions, *METRICS, *_TAKEN) or key.removesuffix("_name") in dimensions:
            key, label = f"{of}_{key}", f"{of.capitalize()}’s {label.lower()}"
        dimensions[key] = Dimension(
            key, label, expr, help, personal=True, ranked=True, real_names=named
        )
        return key

    for depth, (key, label) in enumerate(organization.levels.items()):
        level = organization.placed(partial(_level, depth))
        about = f"Level {depth + 1} of the tree of accounts"
        key = add("account", key, label, level, about, accounts)
        own = [
            name
            for each, name in accounts.items()
            if len(organization.place_of(each).path) == depth + 1
        ]
        dimensions[key] = replace(dimensions[key], shows_keys=len(set(own)) < len(own))
    if organization.groups or any(each.pis for each in organization.accounts.values()):
        pi = organization.placed(lambda place: place.pi)
        add("account", "pi", "PI", pi, "The account's principal investigator", people)
    for key, label in organization.account_columns.items():
        column = organization.placed(partial(_extra, key))
        add("account", key, label, column, "As the table of accounts has it", {})
    for key, label in organization.people_columns.items():
        add("user", key, label, organization.of_user(key), "As the table of people has it", {})
    if organization.known_places is None:
        return dimensions
    withheld = organization.elsewhere
    return {k: replace(d, withheld=withheld) if d.personal else d for k, d in dimensions.items()}


def _level(depth: int, place: Place) -> str | None:
    return place.path[depth] if depth < len(place.path) else None


def _extra(key: str, place: Place) -> str | None:
    return place.extras.get(key)
