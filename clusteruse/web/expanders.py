"""The two expanders under the charts. A closed one does no work."""

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.quality import asides, balance, findings, kept_job_lines, warnings
from clusteruse.render.files import raw_table, resampled_table
from clusteruse.timeline import Timeline
from clusteruse.timeline.resample import Resampled
from clusteruse.web.formatting import plain
from clusteruse.web.table import Column, Found, show_table
from clusteruse.web.widgets import download, expander, file_name
from clusteruse.windows import Window
from clusteruse.words import count

_CHARTED, _RAW = "Charted rows", "Raw samples"
_KINDS = {"rejected": 0, "conflict": 1, "warning": 2}  # the worst first


def show_data(series: Timeline, window: Window, drawn: Resampled) -> None:
    charted = resampled_table(series, drawn)
    raw = series.snapshots if st.session_state.get("graph_rows") == _RAW else None
    height = raw.places(window)[1] if raw else charted.height
    with expander(f"Data ({count(height, 'item')})", "graph_data") as is_open:
        if not is_open:
            return

        def heading() -> None:
            if series.snapshots:
                st.segmented_control(
                    "Rows",
                    [_CHARTED, _RAW],
                    default=_CHARTED,
                    required=True,
                    key="graph_rows",
                    label_visibility="collapsed",
                    persist_state="session",
                )

        def downloads(found: Found) -> None:
            name = file_name("clusteruse-samples" if raw else "clusteruse", series.clock, window)
            for kind, text in (("csv", "CSV"), ("parquet", "Parquet")):
                download(f"Download {text}", kind, name, found)

        rows = raw_table(raw, window) if raw else charted
        columns = {"time": Column(f"time ({series.clock.label})")}
        for key in ["file", "line"] * bool(raw) + rows.columns:
            is_mean = not raw and rows[key].dtype.is_float()
            columns.setdefault(key, Column(key, _rounded if is_mean else None))
        label = _RAW if raw else _CHARTED
        show_table(label, rows, columns, "", heading=heading, downloads=downloads)


def _rounded(mean: float) -> str:
    return str(round(mean, 3)).removesuffix(".0")


def show_quality(dataset: Dataset) -> None:
    with expander(f"Data quality ({findings(dataset)})", "graph_quality") as is_open:
        if is_open:
            quality_details(dataset)


def quality_details(dataset: Dataset) -> None:
    st.markdown(
        " ".join([f"In all the logs, **{balance(dataset.counts)}**.", *kept_job_lines(dataset)])
    )
    for warning in warnings(dataset) + asides(dataset):
        st.markdown(plain(warning))
    listed = dataset.problems
    if listed.height:
        st.caption(
            "Of two lines about one time or one run, the later is kept: the other is a duplicate "
            "if it says the same, else a conflict. A line with a warning is kept."
        )
        show_table(
            "Lines set aside",
            listed.sort(pl.col("kind").replace_strict(_KINDS), maintain_order=True),
            {name: name.capitalize() for name in ("kind", "file", "line", "reason", "text")},
            "",
            downloads=lambda found: download("Download lines", "csv", "clusteruse-quality", found),
        )
    show_skipped(dataset)


def show_skipped(dataset: Dataset) -> None:
    if dataset.skipped:
        table = pl.DataFrame(dataset.skipped, schema=["File", "Reason"], orient="row")
        title = f"**{count(table.height, 'file')} skipped**"
        show_table("Skipped files", table, heading=lambda: st.markdown(title))
