"""How the Jobs page shows figures, in tiles and in tables."""

from typing import Any

import polars as pl
import streamlit as st

from clusteruse.analysis.jobs.runs import NOT_RECORDED
from clusteruse.web.headline import amount, tile_grid
from plots import theme

_TILES = {
    "jobs": ("Jobs", "Runs that ended in the window, started or not. Each attempt is a run."),
    "users": ("Users", None),
    "core_hours": ("Core-hours", "Cores times run time of finished runs, cut to the window."),
    "gpu_hours": ("GPU-hours", None),
    "running_core_hours": ("Still running", "Core-hours of jobs that had not ended yet."),
    "lost_core_hours": (
        "Lost to failures",
        "Core-hours of runs that failed, timed out, ran out of memory or lost a node.",
    ),
    "cpu_efficiency_percent": ("CPU efficiency", "CPU time over cores times run time."),
    "memory_efficiency_percent": (
        "Memory efficiency",
        "Peak memory over memory asked for, weighted by run time.",
    ),
    "time_limit_efficiency_percent": ("Time-limit efficiency", "Run time over time limit."),
    "wasted_core_hours": ("Wasted", "Core-hours that were held, less the CPU time used."),
}


def show_tiles(figures: dict[str, float | None], key: str) -> None:
    grid = tile_grid(len(figures), key)
    for name, value in figures.items():
        label, help = _TILES[name]
        if value is None:
            shown = f":small[{NOT_RECORDED}]"
        elif name.endswith("percent"):
            shown = f"{value:,.1f}%"
        else:
            shown = amount(value)
        unit = "core-hours" if name.endswith("_core_hours") and value is not None else None
        grid.metric(label, shown, delta_description=unit, help=help, border=True, height="stretch")


def number(label: str, values: pl.Series | None = None) -> Any:
    """Whole numbers, unless all of `values` are small."""
    largest = None if values is None else values.max()
    places = 0 if not isinstance(largest, float) or largest >= 1000 else 1 if largest >= 10 else 3
    return st.column_config.NumberColumn(label, format=f"%,.{places}f", alignment="right")


def percent(label: str, places: int = 0) -> Any:
    return st.column_config.NumberColumn(label, format=f"%.{places}f%%", alignment="right")


def bar(label: str, color: str = theme.BLUE) -> Any:
    """A percentage."""
    return st.column_config.ProgressColumn(
        label, format="%.1f%%", min_value=0, max_value=100, color=color
    )


def show_table(table: pl.DataFrame, columns: dict[str, Any], unknown: str = NOT_RECORDED) -> None:
    st.dataframe(
        table.select(*columns),
        hide_index=True,
        column_config=columns,
        placeholder=unknown,
        height="content" if table.height <= 16 else "auto",
    )


def length(seconds: pl.Expr) -> pl.Expr:
    """As 45 s, 12 min, 3.5 h or 2.0 d."""
    return (
        pl.when(seconds < 100)
        .then(pl.format("{} s", seconds.round().cast(pl.Int64)))
        .when(seconds < 6000)
        .then(pl.format("{} min", (seconds / 60).round().cast(pl.Int64)))
        .when(seconds < 2 * 86_400)
        .then(pl.format("{} h", (seconds / 3600).round(1)))
        .otherwise(pl.format("{} d", (seconds / 86_400).round(1)))
    )
