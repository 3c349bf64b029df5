from typing import Any

import click

from clusteruse.cli import warn
from clusteruse.cli.options import (
    View,
    json_flag,
    load,
    select,
    warn_of_losses,
    window_flags,
    with_settings,
)
from clusteruse.render.terminal import print_json
from clusteruse.settings import Settings
from clusteruse.words import printable


@click.command("summary")
@with_settings
@window_flags
@json_flag
def command(settings: Settings, as_json: bool, **flags: Any) -> None:
    """Print utilization, core-hours and the other figures of a window."""
    from clusteruse.questions.figures import summary
    from clusteruse.questions.quality import caveats

    view = select(load(settings), **flags)
    if as_json:
        print_json(summary(*view))
    else:
        click.echo("\n".join(printable(line) for line in _table(view)))
    warn_of_losses(view.dataset)
    for caveat in caveats(view.series, view.window):
        warn(caveat)


def _table(view: View) -> list[str]:
    from clusteruse.questions.figures import figures
    from clusteruse.questions.quality import balance
    from clusteruse.questions.series import Series
    from clusteruse.windows import extent
    from logparse.snapshots.columns import label

    dataset, series, window = view
    found, clock = figures(series, window), series.clock
    span = " to ".join(f"{clock.wall(time):%Y-%m-%d %H:%M}" for time in (window.start, window.end))
    lines = [f"{series.name.title}: {span} ({clock.label})", ""]
    sampled = isinstance(series, Series)
    if found.first is None:
        return [
            *lines,
            f"No {'samples' if sampled else 'records'} in this window; {extent(series)}.",
        ]

    def number(value: float | None, places: int = 1) -> str:
        return "no data" if value is None else f"{value:,.{places}f}"

    expected = (
        f"{found.measured:,} of {found.expected:,} expected samples" if found.expected else ""
    )
    rows = [
        ("Utilization %", number(found.utilization_percent), ""),
        ("Core-hours", number(found.core_hours, 0 if (found.core_hours or 0) > 100 else 1), ""),
        ("Coverage %", number(found.coverage_percent), ""),
        ("Samples", f"{found.samples:,}", "") if sampled else ("Rebuilt from", "accounting", ""),
        ("", "", ""),
        ("", "mean", "max"),
    ]
    for key in series.logged:
        top = found.max[key]
        rows.append((label(key), number(found.mean[key]), number(top, int(isinstance(top, float)))))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, value, most in rows:
        note = f"({expected})" if name == "Coverage %" and expected else f"{most:>{widths[2]}}"
        lines.append(f"{name:<{widths[0]}}  {value:>{widths[1]}}  {note}".rstrip())
    lines += ["", balance(dataset.counts)]
    if found.above_100:
        lines.append(f"Samples above 100 %, counted as logged: {found.above_100:,}")
    return lines
