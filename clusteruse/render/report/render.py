"""The report's parts, put into its template."""

from datetime import timedelta
from functools import cache
from typing import Any

import jinja2

from clusteruse.dataset import Dataset
from clusteruse.questions.jobs.rebuilt import Rebuilt
from clusteruse.questions.series import UNNAMED, Series
from clusteruse.render.report import losses, words
from clusteruse.render.report.charts import parts_chart, use_chart
from clusteruse.render.report.comparison import comparison
from clusteruse.render.report.coverage import coverage, is_synthetic
from clusteruse.render.report.facts import Facts, facts_of, runs_for
from clusteruse.render.report.lead import lead
from clusteruse.render.report.periods import periods_of, title_of
from clusteruse.render.report.rankings import rankings_of
from clusteruse.windows import Window


def render_report(dataset: Dataset, series: Series | Rebuilt, window: Window) -> str:
    clock, settings, runs = series.clock, dataset.settings, runs_for(dataset, series)
    facts = [facts_of(dataset, series, runs, period) for period in periods_of(window, clock)]
    now, (cluster, queue) = facts[0], series.name
    rankings = rankings_of(runs, window) if runs and now.accounting else []
    subject = "the cluster" if cluster == UNNAMED else words.name(cluster)
    subject = f"the {words.name(queue)} queue of {subject}" if queue else subject
    target = None if queue else settings.target_percent
    return _template().render(
        title=words.name(series.name.title),
        period=title_of(window, clock),
        zone=clock.zone,
        synthetic=is_synthetic(dataset),
        anonymized=settings.anonymize,
        lead=lead(subject, facts, rankings, clock, target),
        figures=comparison(facts),
        sampled=now.sampled,
        use=use_chart(series, now, target),
        rankings=rankings,
        coverage=coverage(dataset, series, runs, now),
        limits=settings.events,
        **_losses(dataset, series, now),
    )


def _losses(dataset: Dataset, series: Series | Rebuilt, now: Facts) -> dict[str, Any]:
    found: dict[str, Any] = {"parts": None, "events": None}
    if not isinstance(series, Series) or now.capacity is None:
        return found
    if installed := now.capacity.installed_core_hours:
        found["parts"] = {
            "chart": parts_chart(series, now.period.window),
            "rows": losses.part_rows(now.capacity, installed),
            "installed": installed,
            "notes": losses.part_notes(now.capacity),
        }
    if now.events or now.use.samples:
        listed, others = losses.notable(now.events)
        found["events"] = {
            "rows": losses.event_rows(dataset, series, listed),
            "notes": losses.event_notes(others),
            "sees_outages": now.outages is not None,
        }
    return found


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("clusteruse.render.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": words.number,
        "beside": words.beside,
        "percent": words.percent,
        "minutes": lambda minutes: words.length(timedelta(minutes=minutes)),
    }
    return environment.get_template("report.html")
