"""The usage page: how full the cluster is and has been."""

import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.figures import Figures
from clusteruse.questions.jobs.agreement import agreement
from clusteruse.questions.jobs.rebuilt import Rebuilt
from clusteruse.questions.resample import Resampled, resample, step_for
from clusteruse.questions.series import Series, series_of
from clusteruse.questions.sources import ACCOUNTING, SNAPSHOTS, rebuilt_for, sources_of
from clusteruse.web import charts, choices, controls, tables
from clusteruse.web.formatting import amount, zone_of
from clusteruse.web.headline import show_headline
from clusteruse.web.jobs.listing import show_jobs_that_ran
from clusteruse.windows import Window, extent
from clusteruse.words import count, format_roughly


def show_usage(dataset: Dataset, series: Series | Rebuilt, window: Window) -> None:
    sources = sources_of(dataset, series.name)
    found, compared = show_headline(series, window)
    with st.container(horizontal=True, vertical_alignment="center"):
        caption = st.container(key="graph_description")
        if len(sources) > 1:
            choices.pick("source", "Drawn from")
        nodes, extra = controls.chart_options(charts.other_keys(series), isinstance(series, Series))
    panels = charts.panels_for(series, nodes, extra)
    drawn = resample(series, window, step_for(series, window), charts.charted_keys(panels))
    caption.caption(_description(series, window, drawn, found, compared))
    charts.show_charts(dataset.settings, series, window, drawn, panels)
    with st.container():
        if ACCOUNTING in sources:
            rebuilt = series if isinstance(series, Rebuilt) else rebuilt_for(dataset, series.name)
            if SNAPSHOTS in sources:
                st.markdown(_agreement(series_of(dataset, series.name), rebuilt, window))
            show_jobs_that_ran(dataset, rebuilt.runs, window)
    tables.show_data(series, window, drawn)


def _description(
    series: Series | Rebuilt, window: Window, drawn: Resampled, found: Figures, compared: bool
) -> str:
    sampled, zone = isinstance(series, Series), zone_of(series.clock)
    if found.first is None:
        kind = "samples" if sampled else "records"
        return f"**No {kind} in this window**; {extent(series)}. {zone}."
    parts = [f"**{drawn.resolution.capitalize()}**{' with min–max bands' if drawn.step else ''}"]
    parts += [zone] if sampled else ["Rebuilt from job accounting", zone]
    if found.expected:
        parts.append(f"{found.measured:,} of {count(found.expected, 'expected sample')}")
    if compared:
        parts.append(f"Changes are against the {format_roughly(window.length)} before")
    if found.above_100:
        parts.append(f"**{count(found.above_100, 'sample')} above 100%**, shown as logged")
    return " · ".join(parts)


def _agreement(series: Series, rebuilt: Rebuilt, window: Window) -> str:
    found = agreement(series, rebuilt, window)
    if found is None:
        said = "Snapshots and accounting share no time in this window, so they cannot be compared."
    elif not found.apart:
        said = f"**Snapshots and accounting agree** on the cores in use, at {_all(found.samples)}."
    else:
        share = 100 * found.apart / max(found.sampled, found.accounted)
        size = f"{share:.1f}%" if share >= 0.05 else "under 0.1%"
        said = (
            f"**Snapshots and accounting disagree by {size}**, sample by sample. Over the "
            f"{count(found.samples, 'sample')} that both cover, snapshots give "
            f"{amount(found.sampled)} core-hours and accounting {amount(found.accounted)}."
        )
    if series.clock != rebuilt.clock:
        said += " One has its times in UTC and the other as logged: set `timezone`."
    return said


def _all(samples: int) -> str:
    return f"all {samples:,} samples that both cover" if samples > 1 else "the one sample"
