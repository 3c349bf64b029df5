"""The report: one HTML file for a director."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cache
from typing import Any

import jinja2

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.fields import Dimension
from clusteruse.query import Query
from clusteruse.questions.usage import timeline_for
from clusteruse.render.report import prose, tables
from clusteruse.render.report.charts import parts_chart, use_chart
from clusteruse.render.report.facts import Facts, facts_of, periods_of, rankings_of, runs_for
from clusteruse.timeline import Timeline
from clusteruse.timeline.snapshots import UNNAMED
from clusteruse.windows import title_of
from plots import theme


def render_report(dataset: Dataset, query: Query) -> str:
    """With filters, it is about those jobs alone."""
    timeline, settings = timeline_for(dataset, query), dataset.settings
    window, clock = query.window_in(timeline), timeline.clock
    runs = runs_for(dataset, timeline, query)
    facts = [facts_of(dataset, timeline, runs, period) for period in periods_of(window, clock)]
    now, (cluster, queue) = facts[0], timeline.name
    rankings = rankings_of(runs, window) if runs and now.jobs else []
    subject = "the cluster" if cluster == UNNAMED else words.name(cluster)
    subject = f"the {words.name(queue)} queue of {subject}" if queue else subject
    target = None if queue else settings.target_percent
    filters = [
        _in_words(dataset.dimensions[key], values) for key, values in query.where.items() if values
    ]
    chosen = f"jobs of {words.joined(filters)}" if filters else None
    return _template().render(
        title=words.name(timeline.name.title),
        period=title_of(window, clock),
        chosen=chosen,
        zone=clock.zone,
        synthetic=dataset.is_synthetic,
        anonymized=settings.anonymize,
        summary=(
            prose.filtered_summary(f"the {chosen} on {subject}", now, rankings)
            if chosen
            else prose.executive_summary(subject, facts, rankings, target)
        ),
        figures=tables.comparison(facts, jobs_only=query.is_filtered),
        use=use_chart(timeline, now.use, target),
        rankings=rankings,
        completeness=prose.completeness(dataset, timeline, runs, now),
        limits=settings.events,
        colors=theme.PART_COLORS,
        **_losses(timeline, now),
    )


def _in_words(dimension: Dimension, values: Sequence[str]) -> str:
    names = [words.name(dimension.text(value)) for value in values]
    return f"{words.within_prose(dimension.label)} {words.joined(names, 'or')}"


def _losses(timeline: Timeline, now: Facts) -> dict[str, Any]:
    sections: dict[str, Any] = {"parts": None, "events": None}
    snapshots = timeline.backfilled.snapshots
    if snapshots is None or now.capacity is None:
        return sections
    if now.capacity.total["installed_core_hours"]:
        sections["parts"] = {
            "chart": parts_chart(snapshots, now.period.window),
            "answer": now.capacity,
            "notes": tables.part_notes(now.capacity),
        }
    if now.events or now.use.total["samples"] or now.is_backfilled:
        listed, others = tables.notable(now.events)
        sections["events"] = {
            "rows": tables.event_rows(listed, timeline.clock),
            "notes": tables.event_notes(others),
            "sees_outages": now.outages is not None,
        }
    return sections


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (words.number, words.beside, words.percent, words.name, words.capital)
    environment.filters |= {each.__name__: each for each in filters}
    environment.filters["minutes"] = lambda minutes: words.length(timedelta(minutes=minutes))
    return environment.get_template("report.html")
