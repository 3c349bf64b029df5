from typing import Any

import click

from clusteruse import words
from clusteruse.cli import options
from clusteruse.render.terminal import print_columns, print_heading, print_json, print_total
from clusteruse.settings import Settings
from clusteruse.words import Figure


@click.command("summary")
@options.with_settings
@options.window_flags
@options.json_flag
def command(settings: Settings, as_json: bool, **flags: Any) -> None:
    """Print utilization, core-hours and the other figures of a window."""
    from clusteruse.fields import PERCENT_KEYS, key_label
    from clusteruse.questions import usage
    from clusteruse.questions.quality import balance
    from clusteruse.render.documents import SUMMARY, summary_document
    from clusteruse.windows import extent

    dataset = options.load(settings)
    query = options.query_from(dataset, flags).but(metrics=SUMMARY)
    timeline = usage.timeline_for(dataset, query)
    answer = usage.ask_timeline(timeline, query)
    window, total = answer.window, answer.total
    if as_json:
        print_json(summary_document(dataset, timeline, answer))
    elif total["first"] is None and total["core_hours"] is None:
        print_heading(timeline.name.title, answer)
        click.echo(f"{usage.nothing_in(timeline)}; {extent(timeline)}.")
    else:
        print_heading(timeline.name.title, answer)
        print_total(answer, usage.offered(timeline, SUMMARY))
        click.echo(f"\n{'. '.join(usage.basis_in_words(timeline, answer))}.\n")
        each = usage.statistics(timeline, window)

        def figure(key: str, statistic: str) -> Figure | None:
            written = words.percent if key in PERCENT_KEYS else words.number
            return None if (value := each[statistic][key]) is None else Figure(written(value))

        rows = ([key_label(k), figure(k, "time_mean"), figure(k, "max")] for k in timeline.shown)
        print_columns([["", "mean", "max"], *rows], unknown="no data")
        click.echo(f"\n{balance(dataset.counts)}")
    options.warn_of_losses(dataset, *answer.notes)
