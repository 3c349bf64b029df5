"""The Explore page: a question, its chart and table, its jobs, and how to ask it elsewhere."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import polars as pl
import streamlit as st

from clusteruse.errors import InputError
from clusteruse.query import Answer, Query
from clusteruse.questions import explore, quality, spelling
from clusteruse.questions.explore import Selection
from clusteruse.web import live, state, widgets
from clusteruse.web.explore import question
from clusteruse.web.explore.chart import Group, show_chart
from clusteruse.web.formatting import plain, tile, tiles, zone_of
from clusteruse.web.job_table import show_job_table
from clusteruse.web.table import Found, columns_of, show_table
from clusteruse.windows import span_of
from clusteruse.words import count

_PLACE = "place"  # of a row in the answer
_SEARCHED = "The rows are those that a search found. The totals are of all groups."
_WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def show_explore(scope: state.Scope) -> None:
    datasets = [scope.dataset]
    with st.container():
        if question.is_together():
            scope.followed.extend(live.other_clusters(scope.settings, scope.dataset))
            order = scope.settings.each_store
            datasets = sorted([*datasets, *scope.followed], key=lambda d: order.index(d.origin))
    question.show_controls(scope, datasets)
    try:
        query = question.current(scope)
        selection = explore.select(datasets, query)
        answer = explore.answer_for(selection, query)
    except InputError as error:
        st.error(plain(str(error).replace("--where: ", "")), icon=":material/error:")
        return
    # The heading and Data quality tell of the logs' faults already.
    told = quality.losses(scope.dataset)
    with st.container():
        widgets.show_notes((note for note in answer.notes if note not in told), "graph_notes")
    tiles(
        [
            tile(answer, key, unknown=None if key in answer.rests_on else "–")
            for key in answer.metrics
        ]
    )
    span = answer.window.within(selection.span)
    with st.container():
        if answer.dimensions and answer.frame.height and span:
            leads_to = question.leads_to(scope, datasets)
            narrow = partial(question.narrow, window=span, clock=answer.clock, leads_to=leads_to)
            with st.container(horizontal=True, vertical_alignment="bottom"):
                st.container().caption(f"**{answer.span}** · {zone_of(answer.clock)}")
                labels = {key: metric.label for key, metric in answer.metrics.items()}
                key = (
                    widgets.choose("chart", "Chart of", labels)
                    if len(labels) > 1
                    else query.metrics[0]
                )
            show_chart(scope, answer, key, span, narrow)
            _show_table(answer, query, narrow)
        elif answer.dimensions:
            st.markdown("No job matches.")
    _show_jobs(selection, opened=not query.by)
    if scope.dataset.viewer:  # who has no way to the server's files
        return
    st.markdown("##### The same question elsewhere", anchors=False)
    grid = st.grid(2, min_column_width=380, key="graph_elsewhere")
    grid.code(spelling.as_command(query, scope.settings), "bash", wrap_lines=True, height="stretch")
    grid.code(
        spelling.as_python(query, scope.settings), "python", wrap_lines=True, height="stretch"
    )


def _show_table(answer: Answer, query: Query, narrow: Callable[[Group], None]) -> None:
    filters, frame = spelling.written_filters(query), answer.frame
    # Not the answer itself, whose total leads to the data. Streamlit keeps this for minutes.
    detached = replace(answer, totalled=answer.total.copy)

    def downloads(found: Found) -> None:
        def rows() -> pl.DataFrame:
            return frame[found()[_PLACE]]

        def workbook() -> bytes:
            from clusteruse.render.workbook import write_workbook

            shown = rows()
            searched = (_SEARCHED,) * (shown.height < frame.height)
            part = replace(detached, frame=shown, notes=detached.notes + searched)
            write_workbook(part, filters, out := io.BytesIO())
            return out.getvalue()

        name = widgets.file_name(f"clusteruse-by-{'-'.join(query.by)}", answer.clock, answer.window)
        widgets.download("Download CSV", "csv", name, rows)
        widgets.download_file("Download Excel", f"{name}.xlsx", _WORKBOOK, workbook)

    show_table(
        "Groups",
        answer.in_words().frame.with_row_index(_PLACE),
        columns_of(answer),
        "not recorded" if answer.rests_on else "–",
        heading=lambda: st.caption(f"{count(frame.height, 'row')}. Click one to narrow to it."),
        downloads=downloads,
        identity=query.by,
        on_pick=lambda row: narrow(frame.select(query.by).row(row[_PLACE], named=True)),
    )


def _show_jobs(selection: Selection, opened: bool) -> None:
    key = "graph_ran_zoomed" if opened else "graph_ran"
    with widgets.expander("The jobs behind these figures", key, opened=opened) as is_open:
        if not is_open:
            return
        parts = {
            f"{dataset.settings.cluster or 'Jobs'}, {span_of(part.window, part.runs.clock)}": (
                dataset,
                part,
            )
            for dataset, part in selection.parts
        }
        chosen = st.selectbox("Of", parts, width=420) if len(parts) > 1 else next(iter(parts))
        dataset, part = parts[chosen]
        show_job_table(dataset, part.runs, part.window)
