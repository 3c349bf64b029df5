"""The report: one HTML file for a director."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.query import Query
from clusteruse.render.report import prose, tables
from clusteruse.render.report.changes import what_changed
from clusteruse.render.report.charts import parts_chart, trend_charts, use_chart
from clusteruse.render.report.cover import Cover, cover_of
from clusteruse.render.report.facts import Facts, breakdowns_of, facts_of, trend_of
from clusteruse.render.report.periods import calendar_period, periods_of
from clusteruse.render.report.subject import Subject, subject_of
from clusteruse.render.report.wording import definition, noun_of
from clusteruse.render.templates import template
from clusteruse.timeline.snapshots import UNNAMED
from clusteruse.windows import Window, title_of
from plots import theme


class Report(NamedTuple):
    html: str
    title: str
    summary: list[str]  # its opening paragraphs, with the operator's own
    facts: Facts

    @property
    def file_name(self) -> str:
        return "-".join(re.findall(r"\w+", self.title.lower()))[-120:] + ".html"

    @property
    def text(self) -> str:
        """For the body of a mail."""
        return "\n\n".join([self.title, *self.summary]).replace(words.SPACE, " ")


def render_report(dataset: Dataset, query: Query) -> str:
    """With filters, it is about those jobs alone."""
    subject = subject_of([dataset], query)
    return make_report(subject, query.window_in(subject), cover_of(dataset.settings.report)).html


def make_report(subject: Subject, window: Window, cover: Cover) -> Report:
    clock, settings = subject.clock, subject.settings
    facts = [facts_of(subject, period) for period in periods_of(window, clock)]
    now, then = facts[:2]
    groups = breakdowns_of(subject, facts)
    summary = prose.executive_summary(subject, facts, groups)
    named = calendar_period(window, clock)
    period = words.capital(named.phrase.removeprefix("the ")) if named else title_of(window, clock)
    chosen = subject.chosen and words.capital(subject.chosen)
    heading, *others = filter(None, (cover.title, chosen, subject.title))
    others = [each for each in others if each != UNNAMED]
    title = f"{', '.join([heading, *others])}: usage report, {period}"
    is_synthetic = any(each.is_synthetic for each in subject.datasets)
    page = template("report.html", words.beside, words.percent).render(
        title=title,
        heading=heading,
        subheading=[period, *others],
        cover=cover,
        zones=list(dict.fromkeys(each.timeline.clock.zone for each in subject.clusters)),
        synthetic=is_synthetic,
        anonymized=settings.anonymize,
        summary=summary,
        before=then.period,
        changes=what_changed(subject, facts, groups),
        comparisons=tables.comparisons(subject, facts),
        clusters=tables.clusters(subject, now) if subject.is_centre and now.has_data else None,
        trend=trend_charts(subject, trend_of(subject, window), window),
        waits=[tables.waits(subject, each) for each in groups.waits],
        levels={
            noun_of(each.dimension): tables.ranking(subject, each, then) for each in groups.levels
        },
        owners=[
            tables.ranking(subject, each._replace(before=None), then) for each in groups.owners
        ],
        gpus=groups.gpus and tables.ranking(subject, groups.gpus, then),
        charges=groups.charges and tables.ranking(subject, groups.charges, then, most=5),
        failures=prose.failures(now),
        completeness=prose.completeness(subject, now),
        definition=partial(definition, settings=settings),
        colors=theme.PART_COLORS,
        **_over_time(subject, now),
    )
    mark: Sequence[str] = ["These figures are synthetic, and describe no real cluster."]
    return Report(page, title, [*(mark if is_synthetic else ()), *summary, *cover.note], now)


def _over_time(subject: Subject, now: Facts) -> dict[str, Any]:
    """The sections that follow one cluster through the period."""
    sections: dict[str, Any] = {"use": None, "parts": None, "events": None}
    if subject.is_centre:
        return sections
    timeline = subject.clusters[0].timeline
    snapshots = timeline.backfilled.snapshots
    if snapshots and now.capacity and now.capacity.total["installed_core_hours"]:
        sections["parts"] = {
            "chart": parts_chart(snapshots, now.period.window),
            "answer": now.capacity,
            "notes": tables.part_notes(now.capacity, now.use),
        }
    if not sections["parts"] or now.partial_parts:  # or the parts' chart has all that this one has
        sections["use"] = use_chart(timeline, now.use, subject.target)
    if now.events:
        listed, others = tables.notable(now.events)
        sections["events"] = {
            "rows": tables.event_rows(listed, timeline.clock),
            "notes": tables.event_notes(others),
        }
    return sections
