"""clusteruse from Python. docs/extending.md shows how, and docs/reference.md has each argument."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from datetime import date

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.query import Answer, Query
from clusteruse.questions import explore, spelling
from clusteruse.questions.quality import whole
from clusteruse.render.files import export_table
from clusteruse.settings import DateOrder, Settings, load_settings
from clusteruse.site import Site
from clusteruse.words import NOT_RECORDED, parse_span

Names = str | Iterable[str]
Value = str | int | date | None
Filters = Mapping[str, Value | Iterable[Value]]
Time = str | date | None


def open(
    *paths: str | os.PathLike[str],
    config: str | os.PathLike[str] | None = None,
    timezone: str | None = None,
    cores: int | None = None,
    date_order: DateOrder | None = None,
    columns: str | None = None,
    cache: bool = True,
) -> "Logs":
    """Open the logs under some paths, or those that the settings name. They are read when asked."""
    if cores is not None and not 0 < cores < 2**31:
        raise InputError(f"cores: {cores!r} is no size of a machine")
    for path in paths:
        if not os.path.exists(path):
            raise InputError(f"{os.fspath(path)!r}: no such file or folder")
    named = {"timezone": timezone, "date_order": date_order, "columns": columns, "cores": cores}
    return Logs(load_settings(paths, config=config, cache=cache, **named))  # type: ignore[arg-type]


class Logs:
    """A site's logs. Each call first reads whatever has been added to them.

    The window is a `period` such as "1y", a `start` and an `end`, or a `month` such as "2026-01".
    A filter maps a dimension to a value or a list of values, and None is "not recorded".
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._sites = {each: Site(each) for each in settings.each_store}
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        paths = (os.fspath(path) for each in self._sites for path in each.paths)
        return f"<clusteruse.Logs in {', '.join(paths)}>"

    def query(
        self,
        metrics: Names = (),
        by: Names = (),
        where: Filters | None = None,
        *,
        exclude: Filters | None = None,
        top: int | None = None,
        period: str = "all",
        start: Time = None,
        end: Time = None,
        month: str | None = None,
        cluster: str | None = None,
    ) -> Answer:
        """Any figures of the jobs, by up to three dimensions, as `clusteruse query` gives them."""
        window = _window(cluster, period, start, end, month).but(top=top)
        asked = spelling.question(_each(metrics), _each(by), *_filters(where, exclude), window)
        return explore.ask(self._read(explore.settings_for(self._settings, asked)), asked)

    def jobs(
        self,
        where: Filters | None = None,
        *,
        exclude: Filters | None = None,
        period: str = "all",
        start: Time = None,
        end: Time = None,
        month: str | None = None,
        cluster: str | None = None,
    ) -> pl.DataFrame:
        """A row for each run, as `clusteruse jobs --list` gives them."""
        window = _window(cluster, period, start, end, month)
        asked = spelling.question((), (), *_filters(where, exclude), window)
        datasets = self._read(explore.settings_for(self._settings, asked))
        return explore.select(datasets, asked).table()

    def samples(
        self,
        every: str | None = None,
        *,
        period: str = "all",
        start: Time = None,
        end: Time = None,
        month: str | None = None,
        cluster: str | None = None,
        queue: str | None = None,
    ) -> pl.DataFrame:
        """The snapshots, or their means over `every` such as "1h", as `clusteruse export` does."""
        step = None if every in (None, "raw") else parse_span(every or "", "every")
        settings, cluster = self._settings.pick(cluster)
        asked = spelling.question(query=_window(cluster, period, start, end, month))
        return export_table(self._read([settings])[0], asked.but(queue=queue), step)

    def _read(self, each: Sequence[Settings]) -> list[Dataset]:
        with self._lock:
            return [whole(self._sites[settings].refresh()) for settings in each]


def _window(cluster: str | None, period: str, start: Time, end: Time, month: str | None) -> Query:
    first, last = (None if time is None else str(time) for time in (start, end))
    return Query(cluster, period=period.lower(), start=first, end=last, month=month)


def _each(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _filters(*given: Filters | None) -> tuple[spelling.Filters, spelling.Filters]:
    def texts(values: Value | Iterable[Value]) -> list[str]:
        listed = [values] if isinstance(values, str) or not isinstance(values, Iterable) else values
        return [NOT_RECORDED if value is None else str(value) for value in listed]

    where, exclude = ({key: texts(v) for key, v in (each or {}).items()} for each in given)
    return where, exclude
