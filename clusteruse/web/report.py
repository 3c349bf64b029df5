"""The button that downloads the report."""

import streamlit as st

from clusteruse.analysis.jobs.rebuilt import Rebuilt
from clusteruse.analysis.series import Series
from clusteruse.analysis.windows import Window
from clusteruse.store import Dataset
from clusteruse.web.parts import file_name


def report_button(dataset: Dataset, series: Series | Rebuilt, window: Window) -> None:
    """Does no work until it is clicked."""

    def content() -> bytes:
        from clusteruse.report.render import render_report

        return render_report(dataset, series, window).encode()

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
