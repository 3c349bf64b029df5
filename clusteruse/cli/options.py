"""The flags that commands share, and loading the logs that they name."""

import functools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import click

from clusteruse.cli import warn
from clusteruse.errors import InputError
from clusteruse.settings import Settings, load_settings, unused_settings

if TYPE_CHECKING:
    from clusteruse.dataset import Dataset
    from clusteruse.query import Query

Command = Callable[..., Any]


config_flag = click.option(
    "--config", metavar="FILE", help="Settings.  [default: ./clusteruse.toml]"
)


def combined(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda f, d: d(f), reversed(decorators), command)


settings_flags = combined(
    click.argument("paths", nargs=-1, metavar="[PATH]..."),
    config_flag,
    click.option("--timezone", metavar="ZONE", help="The site's zone, as Europe/Berlin."),
    click.option(
        "--date-order",
        type=click.Choice(["day-first", "month-first"]),
        help="How to read a date such as 01/02/2024.",
    ),
    click.option(
        "--columns", metavar="'A|B|...'", help="Of sacct or nvidia-smi output without a header."
    ),
    click.option(
        "--cores",
        type=click.IntRange(1, 2**31 - 1),
        metavar="N",
        help="The machine's size, for percentages from accounting.",
    ),
    click.option("--roster", metavar="FILE", help="The GPU roster.  [default: ./gpu_roster.yaml]"),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the cache."),
)


def take_settings_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Remove those flags, and return them as `load_settings` takes them."""
    names = ("config", "timezone", "date_order", "columns", "cores", "roster")
    return {name: flags.pop(name) for name in names} | {"cache": not flags.pop("no_cache")}


def settings_from(paths: tuple[str, ...], named: dict[str, Any]) -> Settings:
    if "" in paths:
        raise InputError("a PATH is empty")
    settings = load_settings(paths, **named)
    folders = (path for each in settings.each_store for path in each.paths)
    for note in unused_settings(folders, named["config"]):
        warn(note)
    return settings


def with_settings(command: Command) -> Command:
    """Add the flags that say what to read, and pass them on as one `settings` argument."""

    @settings_flags
    @functools.wraps(command)
    def wrapper(paths: tuple[str, ...], **flags: Any) -> Any:
        settings = settings_from(paths, take_settings_flags(flags))
        if "cluster" in flags:
            settings, flags["cluster"] = settings.pick(flags["cluster"])
        return command(settings, **flags)

    return wrapper


json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
range_flags = combined(
    click.option("--from", "start", metavar="TIME", help="Inclusive: 2025-03-01[ 14:30]."),
    click.option("--to", "end", metavar="TIME", help="Exclusive; a bare date includes that day."),
    click.option("--month", metavar="YYYY-MM", help="A calendar month, in place of those."),
)
period_flags = combined(
    click.option(
        "--period",
        type=click.Choice(["1d", "1w", "1m", "1y", "all"], case_sensitive=False),
        default="all",
        show_default=True,
        help="Counted back from the newest time in the logs.",
    ),
    range_flags,
)
cluster_flag = click.option("--cluster", metavar="NAME", help="Which, if the logs hold several.")
time_flags = combined(period_flags, cluster_flag)
queue_flag = click.option("--queue", metavar="NAME", help="One queue, if lines have a queue= key.")
source_flag = click.option(
    "--source",
    type=click.Choice(["snapshots", "accounting"]),
    help="[default: snapshots where there are any, and accounting elsewhere]",
)
window_flags = combined(time_flags, queue_flag, source_flag)


def load(settings: Settings) -> "Dataset":
    from clusteruse.questions.quality import whole
    from clusteruse.site import Site

    with progress_bar("Reading logs") as progress:
        return whole(Site(settings).refresh(progress))


class WithDimensions(click.Command):
    """A command with a flag for each filter. They come late, so that `--help` needs no Polars."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        from clusteruse.fields import FILTERS

        taken = {param.name for param in self.params}
        for key in (each.key for each in FILTERS.values()):
            if not {key, f"only_{key}"} & taken:
                names, help = [f"--{key}", f"only_{key}"], f"Only this {key}."
                self.params.append(
                    click.Option(names, multiple=True, metavar="NAME,...", help=help)
                )
        return super().get_params(ctx)


def query_from(dataset: "Dataset", flags: dict[str, Any], *others: "Dataset") -> "Query":
    """The question that a command's window and filter flags ask, maybe of several clusters."""
    from clusteruse.query import Query
    from clusteruse.questions.jobs import values_of

    asked = {name: value for name, value in flags.items() if not name.startswith("only_")}
    where: dict[str, list[str]] = {}
    for name, typed in flags.items():
        if name in asked or not typed:
            continue
        key = name.removeprefix("only_")
        held = [each for each in (dataset, *others) if each.accounted] or [dataset]
        known = {value for each in held for value in values_of(each.runs(flags["cluster"]), key)}
        for text in typed:
            spelled = (text.upper() if key == "state" else text).split(",")
            where.setdefault(key, []).extend([text] if text in known else map(str.strip, spelled))
        for value in where[key]:
            if value not in known:
                warn(f"no run has the {key} {value!r}")
    return Query(**asked, where=where)


def warn_of_losses(dataset: "Dataset", *notes: str) -> None:
    """Warn on stderr, so that nobody takes a figure for complete when input was left out."""
    from clusteruse.questions.quality import losses

    for note in (*losses(dataset), *notes):
        warn(note)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None] | None]:
    """Appears on a terminal, once a load has taken a second."""
    with ExitStack() as stack:
        started = time.monotonic()

        @functools.cache
        def bar() -> Callable[[float], None]:
            from rich.console import Console
            from rich.progress import Progress

            shown = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            task = shown.add_task(label, total=1)
            return lambda done: shown.update(task, completed=done)

        def report(done: float) -> None:
            if time.monotonic() - started > 1:
                bar()(done)

        yield report if sys.stderr.isatty() else None
