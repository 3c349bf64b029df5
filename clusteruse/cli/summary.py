from typing import Any

import click

from clusteruse import words
from clusteruse.cli.options import (
    json_flag,
    load,
    query_from,
    warn_of_losses,
    window_flags,
    with_settings,
)
from clusteruse.render.terminal import Figure, print_columns, print_json, print_total
from clusteruse.settings import Settings


@click.command("summary")
@with_settings
@window_flags
@json_flag
def command(settings: Settings, as_json: bool, **flags: Any) -> None:
    """Print utilization, core-hours and the other figures of a window."""
    from clusteruse.fields import PERCENT_KEYS, key_label
    from clusteruse.questions import usage
    from clusteruse.questions.quality import balance
    from clusteruse.render.documents import SUMMARY, summary_document
    from clusteruse.windows import extent, span_of

    dataset = load(settings)
    query = query_from(dataset, flags).but(metrics=SUMMARY)
    timeline = usage.timeline_for(dataset, query)
    answer = usage.ask_timeline(timeline, query)
    window, total = answer.window, answer.total
    heading = words.printable(
        f"{timeline.name.title}: {span_of(window, answer.clock)} ({answer.clock.label})"
    )
    if as_json:
        print_json(summary_document(dataset, timeline, answer))
    elif total["first"] is None and total["core_hours"] is None:
        click.echo(f"{heading}\n\n{usage.nothing_in(timeline)}; {extent(timeline)}.")
    else:
        click.echo(f"{heading}\n")
        print_total(answer, SUMMARY)
        click.echo(f"\n{'. '.join(usage.basis_in_words(timeline, answer))}.\n")
        each = usage.statistics(timeline, window)

        def figure(key: str, statistic: str) -> Figure | None:
            written = words.percent if key in PERCENT_KEYS else words.number
            return None if (value := each[statistic][key]) is None else Figure(written(value))

        rows = (
            [key_label(key), figure(key, "time_mean"), figure(key, "max")]
            for key in timeline.logged
        )
        print_columns([["", "mean", "max"], *rows], unknown="no data")
        click.echo(f"\n{balance(dataset.counts)}")
    warn_of_losses(dataset, *answer.notes)
