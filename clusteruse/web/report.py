"""The button that downloads the report."""

import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.jobs.rebuilt import Rebuilt
from clusteruse.questions.series import Series
from clusteruse.questions.sources import ACCOUNTING, SNAPSHOTS, source_for
from clusteruse.web.live import shared_store
from clusteruse.web.widgets import file_name
from clusteruse.windows import Window


def report_button(dataset: Dataset, series: Series | Rebuilt, window: Window) -> None:
    """Does no work until it is clicked."""
    # Not the data itself: Streamlit keeps this function for minutes after its viewer has left.
    store, name = shared_store(dataset.origin), series.name
    source = SNAPSHOTS if isinstance(series, Series) else ACCOUNTING

    def content() -> bytes:
        from clusteruse.render.report.render import render_report

        now = store.current(wait=30)
        assert now is not None  # a store that has had data never goes back to none
        return render_report(now, source_for(now, name, source), window).encode()

    st.download_button(
        "Report",
        content,
        file_name=f"{file_name('clusteruse-report', series.clock, window)}.html",
        mime="text/html",
        icon=":material/description:",
        help="This window as one file, to forward or print.",
        on_click="ignore",
        key="graph_report",
    )
