"""The usage page: how full the cluster is and has been."""

from collections.abc import Sequence

import streamlit as st

from clusteruse.analysis.figures import Figures
from clusteruse.analysis.resample import Resampled, resample, step_for
from clusteruse.analysis.series import Series
from clusteruse.analysis.windows import Window, extent
from clusteruse.spans import format_roughly
from clusteruse.store import Store, count
from clusteruse.web import charts, controls, live, state, tables
from clusteruse.web.headline import newest_sample, show_headline
from clusteruse.web.text import plain
from logparse.find import Skipped


def show_usage(
    store: Store, *, embedded: bool = False, demo: bool = False, passed_over: Sequence[Skipped] = ()
) -> None:
    """`passed_over` are files in the default folder that did not keep the demo away."""
    state.prepare(use_url=not embedded)
    # Each part has a container that is always there. Streamlit knows an element by its position,
    # and would redraw the charts whenever a notice came or went above them.
    top = st.container(gap="small")
    with top:
        dataset = live.wait_for(store)
    if dataset is None or dataset.is_empty:
        live.explain_nothing(store, dataset)
        live.follow(store, dataset, None)
        return
    with top:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            heading = st.container(gap="xxsmall")
            series, missing = controls.pick_series(dataset)
        if not embedded:
            heading.title(plain(f"{series.name.title} usage"), anchor=False)
        heading.markdown(newest_sample(series))
        notices = live.notices(store, dataset, None if demo else series)
        if demo:
            st.info(
                "**Demo: a simulated cluster.** These figures are synthetic. To see your own, run "
                "`clusteruse serve PATH`, or put logs in `log/clusteruse/`.",
                icon=":material/science:",
            )
        notices += [f"{file} is no log: {reason}" for file, reason in passed_over[:3]]
        window, fault = state.current_window(series)
        for notice in filter(None, [*notices, missing, fault]):
            st.warning(plain(notice), icon=":material/warning:")
    controls.window_controls(series, window)
    found, compared = show_headline(series, window)
    with st.container(horizontal=True, vertical_alignment="center"):
        caption = st.container(key="graph_description")
        nodes, extra = controls.chart_options(charts.other_keys(series))
    panels = charts.panels_for(series, nodes, extra)
    drawn = resample(series, window, step_for(series, window), charts.charted_keys(panels))
    caption.caption(_description(series, window, drawn, found, compared))
    charts.show_charts(series, window, drawn, panels)
    st.caption(
        "Drag across a chart to zoom in, and double-click to zoom out. Drag the box in the "
        "navigator to move. Click a legend entry to hide it."
    )
    tables.show_data(series, window, drawn)
    tables.show_quality(dataset)
    live.follow(store, dataset, None if demo else series)
    if not embedded:
        state.write_url()


def _description(
    series: Series, window: Window, drawn: Resampled, found: Figures, compared: bool
) -> str:
    zone = f"Times in {series.clock.zone}" if series.clock.zone else "Times as logged"
    if not found.samples:
        return f"**No samples in this window**; {extent(series)}. {plain(zone)}."
    parts = [f"**{drawn.resolution.capitalize()}**{' with min–max bands' if drawn.step else ''}"]
    parts.append(plain(zone))
    if found.expected:
        parts.append(f"{found.measured:,} of {count(found.expected, 'expected sample')}")
    if compared:
        parts.append(f"Changes are against the {format_roughly(window.length)} before")
    if found.above_100:
        parts.append(f"**{count(found.above_100, 'sample')} above 100%**, shown as logged")
    return " · ".join(parts)
