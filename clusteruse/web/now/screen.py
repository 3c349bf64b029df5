"""The screen's HTML. Its lists are cut to a few rows, so that it always fits."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment
from markupsafe import Markup

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.fields import USAGE_METRICS
from clusteruse.questions.gpus.board import board
from clusteruse.questions.nodes import node_list
from clusteruse.questions.now import Down, InUse, Now, gpus_in_use, now_of
from clusteruse.render.report.charts import frame_of
from clusteruse.timeline.snapshots import SeriesName, SnapshotTimeline
from plots import svg, theme

_ROWS = 4
_COLORS = {"Cores": theme.BLUE, "GPUs": theme.GREEN, "Nodes": theme.SKY}
_TEMPLATE = Environment(autoescape=True, trim_blocks=True).from_string(
    files("clusteruse.web.now").joinpath("screen.html").read_text(encoding="utf-8")
)


class Gauge(NamedTuple):
    label: str
    value: str | None
    detail: str
    percent: float | None
    color: str


class Row(NamedTuple):
    number: int
    text: str
    names: str = ""
    aside: str = ""


class Panel(NamedTuple):
    key: str
    label: str
    number: int | None
    note: str
    rows: list[Row]
    held: int | None = None


class Chart(NamedTuple):
    label: str
    note: str
    drawing: Markup


def screen_html(
    dataset: Dataset, name: SeriesName, notices: Sequence[str], *, demo: bool, kiosk: bool
) -> str:
    now, series = now_of(dataset, name), dataset.sampled[name]
    in_use = {each.resource: each for each in now.in_use}
    if "GPUs" not in in_use and (gpus := gpus_in_use(dataset, name, board(dataset))):
        in_use["GPUs"] = gpus
    return _TEMPLATE.render(
        title=name.title,
        time=taken_at(dataset, name),
        alert=None if demo else _alert(series, now),  # the demo's clock stands still
        gauges=[_gauge(in_use[resource]) for resource in _COLORS if resource in in_use],
        panels=[panel for panel in (_queue(now), _nodes(now)) if panel],
        charts=list(_charts(now)),
        notices=notices,
        demo=demo,
        kiosk=kiosk,
    )


def taken_at(dataset: Dataset, name: SeriesName) -> str:
    return words.minute(dataset.sampled[name].clock.wall(now_of(dataset, name).time))


def _alert(series: SnapshotTimeline, now: Now) -> str | None:
    """Why the figures are not those of the present, if they are not."""
    if age := series.staleness(series.clock.now()):
        how = "old" if age.total_seconds() > 0 else "in the future"
        return f"Stale: the newest sample is {words.format_roughly(age)} {how}"
    return "Stale: the scheduler does not answer" if now.time < series.newest else None


def _gauge(use: InUse) -> Gauge:
    used = None if use.used is None else f"{use.used:,}"
    value, detail = used, ""
    if use.percent is not None:
        value = "≥ " * bool(use.unread) + words.percent(use.percent)
        detail = f"{used} of {use.total:,}" if used and use.total else used or ""
    detail += f" · {use.unread:,} unknown" * bool(use.unread)
    return Gauge(f"{use.resource} in use", value, detail, use.percent, _COLORS[use.resource])


def _queue(now: Now) -> Panel | None:
    lead = next((key for key in ("jobs_queued", "jobs_running") if key in now.jobs), None)
    if lead is None:
        return None
    running = now.jobs.get("jobs_running") if lead == "jobs_queued" else None
    note = "" if running is None else f"{running:,} running"
    rows = _first([Row(jobs, why) for why, jobs in now.waiting])
    label = f"{'job' if now.jobs[lead] == 1 else 'jobs'} {lead.removeprefix('jobs_')}"
    return Panel("queue", label, now.jobs[lead], note, rows, now.jobs.get("jobs_held"))


def _nodes(now: Now) -> Panel | None:
    if now.down is None and not now.offline:
        return None
    rows = [
        Row(
            len(group.nodes),
            words.printable(group.reason or "No reason given"),
            words.printable(node_list(group.nodes)),
            _lasted(group),
        )
        for group in now.down or []
    ]
    number = now.offline["nodes_offline"] if now.down is None else sum(row.number for row in rows)
    label = f"{'node' if number == 1 else 'nodes'} {'offline' if now.down is None else 'down'}"
    return Panel("nodes", label, number, "", _first(rows))


def _lasted(group: Down) -> str:
    if not group.or_longer:
        return words.duration(group.seconds)
    return f"over {words.duration(group.seconds)}" if group.seconds >= 60 else ""


def _first(rows: list[Row]) -> list[Row]:
    """As many as fit, with the rest as one."""
    if len(rows) <= _ROWS:
        return rows
    rest = rows[_ROWS - 1 :]
    return [
        *rows[: _ROWS - 1],
        Row(sum(r.number for r in rest), f"For {len(rest):,} other reasons"),
    ]


def _charts(now: Now) -> Iterator[Chart]:
    day, history = now.day, now.history
    cores = "cpu_percent" if history["cpu_percent"].count() else "cpu_used"
    mean = "utilization_percent" if cores == "cpu_percent" else "cpu_used"
    for key, label, metric, color in (
        (cores, "Cores in use", mean, theme.BLUE),
        ("jobs_queued", "Jobs queued", "jobs_queued", theme.ORANGE),
    ):
        if not history[key].count():
            continue
        is_share = key == "cpu_percent"
        frame = frame_of(label, [*history["time"], now.charted.end], now.charted, day.clock)
        values = history[key].to_list()
        drawing = svg.wall_chart(
            frame._replace(unit="%" * is_share), values, color, 100 if is_share else 5
        )
        word = "utilization" if is_share else "mean"
        note = "" if day.total[metric] is None else f"{word} {day.text(metric)}"
        coverage = USAGE_METRICS[metric].coverage
        if note and coverage and day.total[coverage] < 99:
            note += f" · coverage {day.text(coverage)}"
        yield Chart(f"{label}, last 24 hours", note, Markup(drawing))
