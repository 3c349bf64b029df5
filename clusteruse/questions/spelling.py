"""A question as it is typed in a shell, a URL or Python, and as it is written back for each."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from clusteruse import words
from clusteruse.errors import InputError
from clusteruse.fields import GROUPINGS, INTERNAL, METRICS, Dimension
from clusteruse.query import Query
from clusteruse.settings import Settings
from clusteruse.windows import PERIODS
from clusteruse.words import NOT_RECORDED
from logparse.jobs.records import FINISHED, RUNNING, WAITING, WITHDRAWN

MOST_GROUPINGS = 3
USUAL_METRICS = ("core_hours", "jobs")
PHASES = (FINISHED, RUNNING, WAITING, WITHDRAWN)
Filters = dict[str, list[str]]
_FLAGS = {"start": "from", "end": "to"}
_CODE_WIDTH = 66
_LAYOUTS = {"hour": "%Y-%m-%d %H:00", "month": "%Y-%m", "quarter": "%Y-Q", "year": "%Y"}

# What the trade also calls them. A search for like spellings would offer something else.
_SYNONYMS = {"partition": "queue", "project": "account", "jobname": "name", "cores": "size"}
_SYNONYMS |= {"cpu_hours": "core_hours", "date": "day", "gpu": "gpu_type", "nodes": "node_count"}


def question(
    metrics: Iterable[str] = (),
    by: Iterable[str] = (),
    where: Mapping[str, Sequence[str]] | None = None,
    exclude: Mapping[str, Sequence[str]] | None = None,
    query: Query = Query(),  # noqa: B008, as it is frozen
) -> Query:
    """Check a question's names, and add them to `query`. Each text may list several.

    The dimensions depend on the site, so `check_dimensions` must follow once the logs are read.
    """
    groupings = _keys(by)
    if len(groupings) > MOST_GROUPINGS:
        raise InputError(
            f"at most {MOST_GROUPINGS} groupings can be asked for, and not {len(groupings)}"
        )
    if query.period not in PERIODS:
        raise InputError(f"--period: {query.period!r} is none of {', '.join(PERIODS)}")
    if query.top is not None and (query.top < 1 or not groupings):
        raise InputError("--top must be 1 or more, and needs --by")
    return query.but(
        metrics=tuple(_known(key, METRICS, "metric") for key in _keys(metrics)) or USUAL_METRICS,
        by=groupings,
        where=_checked(where or {}),
        exclude=_checked(exclude or {}),
    )


def check_dimensions(query: Query, known: Collection[str]) -> None:
    for key in (*query.by, *query.where, *query.exclude):
        _known(key, [each for each in known if each not in INTERNAL], "dimension")


def _keys(typed: Iterable[str]) -> tuple[str, ...]:
    names = (name for text in typed for name in text.split(",") if name.strip())
    return tuple(dict.fromkeys(map(_key, names)))


def _key(typed: str) -> str:
    return typed.strip().casefold().replace("-", "_").replace(" ", "_")


def _known(key: str, known: Collection[str], noun: str) -> str:
    if key in known:
        return key
    hint = words.nearest(_SYNONYMS.get(key, key), known, cutoff=0)
    if key in METRICS or key in GROUPINGS:
        hint = f" That is a {'metric' if key in METRICS else 'dimension'}.{hint}"
    raise InputError(f"unknown {noun} {key[:60]!r}.{hint} `clusteruse query --fields` lists all.")


def _checked(filters: Mapping[str, Sequence[str]]) -> Filters:
    checked: Filters = {}
    for typed, values in filters.items():
        key = _key(typed)
        if not values or "" in values:  # as from an unset variable, which must not mean everyone
            raise InputError(f"the filter by {key[:60]} lacks a value; {NOT_RECORDED!r} is one")
        spelled = (_value(GROUPINGS[key], each) if key in GROUPINGS else each for each in values)
        checked.setdefault(key, []).extend(spelled)
    return checked


def _value(dimension: Dimension, typed: str) -> str:
    """A filter's value, as answers spell it."""
    if dimension.edges:
        example = dimension.help.split("`")[1]
        shape = re.sub(r"\d", r"\\d", example) + r"( \(again\))?"
        if not re.fullmatch(shape, spelled := typed.replace("T", " ").replace("q", "Q")):
            raise InputError(f"{typed[:60]!r} is no {dimension.key}. Write {example!r}.")
        _check_date(dimension.key, spelled)
        return spelled
    if typed == NOT_RECORDED:
        return typed
    if choices := PHASES if dimension.key == "phase" else dimension.classes:
        # A class of counts may go without its noun: 5-16.
        alike = [c for c in choices if typed.lower() in (c.lower(), c.rpartition(" ")[0])]
        if not alike:
            raise InputError(f"{dimension.key} {typed[:60]!r} is none of: {', '.join(choices)}")
        return alike[0]
    return typed.upper() if dimension.key == "state" else typed


def _check_date(key: str, spelled: str) -> None:
    """A time that names no bucket would keep nothing, or with != leave nothing out."""
    text = re.sub(r"Q[1-4]$", "Q", spelled.removesuffix(" (again)" * (key == "hour")))
    try:
        time = datetime.strptime(text, _LAYOUTS.get(key, "%Y-%m-%d"))
    except ValueError:
        raise InputError(f"there is no {key} {spelled!r}") from None
    if key == "week" and time.weekday():
        monday = (time - timedelta(days=time.weekday())).date()
        raise InputError(f"a week is named by its Monday. Write '{monday}'.")


def read_filter(text: str) -> tuple[str, list[str]]:
    r"""Read `D!=V,W` as the name `D!=` and its values. `\,` is a comma in a value."""
    key, equals, rest = text.partition("=")
    values = re.findall(r"(?s)(?:^|,)((?:\\.|[^,])*)", rest.removeprefix("="))
    return key + equals, [re.sub(r"(?s)^\s+|\\([\\,=\s])|\s+$", r"\1", each) for each in values]


def write_filter(name: str, values: Sequence[str]) -> str:
    return name + ",".join(re.sub(r"[\\,]|^[\s=]|\s$", r"\\\g<0>", each) for each in values)


def sorted_filters(filters: Iterable[tuple[str, list[str]]]) -> tuple[Filters, Filters]:
    """Those that keep runs and those that leave them out, each by its dimension as typed."""
    where: Filters = {}
    exclude: Filters = {}
    for name, values in filters:
        if not (typed := re.fullmatch(r"([^!]+)(!?)=", name)):
            raise InputError(f"--where: {name[:60]!r} is no filter. Write user=ana or 'user!=ana'.")
        (exclude if typed[2] else where).setdefault(typed[1], []).extend(values)
    return where, exclude


def read_filters(texts: Iterable[str]) -> tuple[Filters, Filters]:
    return sorted_filters(map(read_filter, texts))


def written_filters(query: Query) -> list[str]:
    signed = (("=", query.where), ("!=", query.exclude))
    return [
        write_filter(key + sign, values) for sign, each in signed for key, values in each.items()
    ]


def as_command(query: Query, settings: Settings) -> str:
    flags = {"metric": [",".join(query.metrics)], "by": [",".join(query.by)]}
    flags |= {"where": written_filters(query)}
    flags |= {_FLAGS.get(name, name): [str(value)] for name, value in _others(query).items()}
    paths, named = _source(settings)
    flags |= {name.replace("_", "-"): [str(value)] for name, value in named.items()}
    parts = [["clusteruse", "query", *paths]]
    parts += [[f"--{name}", text] for name, texts in flags.items() for text in texts if text]
    return " ".join(map(shlex.join, parts))


def as_python(query: Query, settings: Settings) -> str:
    paths, named = _source(settings)
    opened = [*map(repr, paths), *(f"{name}={value!r}" for name, value in named.items())]
    asked = {"by": list(query.by), "where": query.where, "exclude": query.exclude, **_others(query)}
    arguments = [repr(list(query.metrics)), *(f"{k}={v!r}" for k, v in asked.items() if v)]
    calls = _call("site = clusteruse.open", opened), _call("site.query", arguments)
    return "\n".join(["import clusteruse", "", *calls])


def _call(name: str, arguments: list[str]) -> str:
    line = f"{name}({', '.join(arguments)})"
    lines = "".join(f"    {each},\n" for each in arguments)
    return line if len(line) <= _CODE_WIDTH else f"{name}(\n{lines})"


def _source(settings: Settings) -> tuple[list[str], dict[str, str | int]]:
    """The paths and other arguments that read the same logs in the same way, from any folder."""
    named = dict(settings.flags)
    if settings.timezone and "config" not in named:
        named["timezone"] = settings.timezone
    return [] if settings.clusters else [str(path.absolute()) for path in settings.paths], named


def _others(query: Query) -> dict[str, str | int]:
    names = ("top", "period", "start", "end", "month", "cluster")
    given = {name: getattr(query, name) for name in names}
    return {name: value for name, value in given.items() if value != getattr(Query, name)}
