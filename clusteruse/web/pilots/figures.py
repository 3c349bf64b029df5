"""The tiles and tables of the Pilots page."""

from typing import Any

import polars as pl
import streamlit as st

from clusteruse.questions.pilots import report
from clusteruse.questions.pilots.course import Course
from clusteruse.questions.pilots.kept import opened
from clusteruse.questions.pilots.notes import unused_time
from clusteruse.questions.pilots.shelf import Shelf
from clusteruse.questions.pilots.usage import BOOTSTRAP, Usage, may_have_held, utilization
from clusteruse.web.formatting import Tile, amount, bar, number, percent_text, show_table, tiles
from clusteruse.web.widgets import download
from clusteruse.words import count
from logparse.pilots.model import CANCELED, FAILED, NEW

_PARTS = {
    "executing": "Executing tasks",
    "start_up": "Unused in start-up",
    "between_tasks": "Unused between tasks",
    "tail": "Unused in the tail",
    "unknown": "Tasks with no recorded stop",
}


def show_headline(course: Course) -> None:
    tasks, holding = course.tasks, list(filter(may_have_held, course.usages))
    shown = [_utilization("Core", "cores", holding)]
    if any(usage.pilot["gpus"] for usage in holding):
        shown.append(_utilization("GPU", "gpus", holding))
    held = [usage.held("cores") for usage in holding]
    hours = None if None in held or not held else sum(filter(None, held)) / 3600
    lasted = _lasting(holding[0].hold.seconds) if len(holding) == 1 and holding[0].hold else None
    estimated = any(usage.hold and usage.hold.source != BOOTSTRAP for usage in holding)
    ended = [(int((tasks["state"] == s).sum()), s.lower()) for s in (FAILED, CANCELED)]
    created = [usage.pilot[NEW] for usage in course.usages] + [tasks[NEW].min()]
    wait = report.task_times(tasks, min(filter(None, created), default=None))["t_h"]
    rate = report.task_rate(tasks)
    shown += [
        Tile(
            "Core-hours held",
            None if hours is None else _figure(hours),
            ", ".join(filter(None, [lasted and f"over {lasted}", "estimated" * estimated])),
            "Cores times the time from the start of a pilot's bootstrap to its end.",
        ),
        Tile(
            "Tasks",
            None if course.task_count is None else f"{course.task_count:,}",
            ", ".join(f"{n:,} {word}" for n, word in ended if n),
        ),
        Tile(
            "First task after",
            None if wait is None else _lasting(wait),
            help="The wait before any work, from the first pilot or task being created. "
            "It includes the batch queue.",
        ),
        Tile(
            "Task rate",
            None if rate is None else f"{_figure(rate)} /s",
            help="Tasks over the time from the first one's start to the last one's.",
        ),
    ]
    tiles(shown)


def _utilization(label: str, unit: str, usages: list[Usage]) -> Tile:
    share, sizes = utilization(usages, unit), [usage.pilot[unit] for usage in usages]
    noun = "core" if unit == "cores" else label
    of = f"of {count(sum(sizes), noun)}" if sizes and None not in sizes else ""
    partial = share is not None and any(usage.uncounted or usage.unended for usage in usages)
    return Tile(
        f"{label} utilization",
        None if share is None else "≥ " * partial + percent_text(share),
        of,
        f"The share of the {noun} time held in which tasks were executing.",
    )


def show_core_time(course: Course) -> None:
    if (unused := unused_time(course.usages)) is None:
        return
    holding = filter(may_have_held, course.usages)
    parts = {"executing": sum(usage.executing["cores"] or 0 for usage in holding)} | unused
    rows = [(_PARTS[k], value / 3600) for k, value in parts.items() if value or k != "unknown"]
    table = pl.DataFrame(rows, {"part": pl.String, "hours": pl.Float64}, orient="row")
    st.markdown("##### Where the core time went", anchors=False)
    columns = {
        "part": "Part",
        "share": bar("Share"),
        "hours": number("Core-hours", table["hours"]),
    }
    show_table(table.with_columns(share=100 * pl.col("hours") / pl.col("hours").sum()), columns)


def show_durations(course: Course) -> None:
    st.caption("Seconds from entering a state to entering the next one that is recorded.")
    grid = st.grid(2, min_column_width=440, key="graph_durations")
    seconds: dict[str, Any] = {"format": "%,.3f", "alignment": "right"}
    with grid.container():
        st.markdown("##### Tasks", anchors=False)
        durations = report.task_durations(course.tasks)
        _states(
            [{"state": state} | each for state, each in durations.items()],
            {
                "state": "State",
                "mean": st.column_config.NumberColumn("Mean", **seconds),
                "std": st.column_config.NumberColumn("Deviation", **seconds),
                "n": number("Tasks"),
            },
        )
    with grid.container():
        st.markdown("##### Pilots", anchors=False)
        _states(
            [
                {"pilot": usage.pilot["uid"], "state": state, "seconds": spent}
                for usage in course.usages
                for state, spent in report.pilot_durations(usage.pilot).items()
            ],
            {
                **({"pilot": "Pilot"} if len(course.usages) > 1 else {}),
                "state": "State",
                "seconds": st.column_config.NumberColumn("Seconds", **seconds),
            },
        )


def _states(rows: list[dict[str, Any]], columns: dict[str, Any]) -> None:
    if rows:
        show_table(pl.DataFrame(rows), columns)
    else:
        st.markdown("No change of state is recorded.")


def offer_tasks(shelf: Shelf, session: str, pilot: str | None) -> None:
    def table() -> pl.DataFrame:
        """Looked up again, so that the button keeps no session in memory."""
        found = opened(shelf, session)
        return report.task_table(found.course(pilot).tasks, found.session.first or 0)

    download("Download tasks", "csv", "clusteruse-tasks", table)


def _figure(value: float) -> str:
    return amount(value) if value >= 10 else f"{value:.3g}" if value >= 0.001 else "< 0.001"


def _lasting(seconds: float) -> str:
    if abs(seconds) < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
