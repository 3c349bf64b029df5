"""The Jobs page's figures as tiles."""

from clusteruse.web.formatting import Tile, amount, percent_text, tiles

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
    def tile(name: str, value: float | None) -> Tile:
        label, help = _TILES[name]
        if value is None:
            return Tile(label, None, help=help)
        shown = percent_text(value) if name.endswith("percent") else amount(value)
        return Tile(label, shown, "core-hours" * name.endswith("_core_hours"), help)

    tiles([tile(*each) for each in figures.items()], key)
