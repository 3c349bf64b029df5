"""The Explore page: a question, its chart and table, its jobs, and how to ask it elsewhere."""

import io
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import streamlit as st

from clusteruse.errors import InputError
from clusteruse.query import Answer, Query
from clusteruse.questions import explore, quality, spelling
from clusteruse.questions.explore import Selection
from clusteruse.web import live, state, widgets
from clusteruse.web.explore import question
from clusteruse.web.explore.chart import Group, show_chart
from clusteruse.web.formatting import plain, show_answer, tile, tiles, zone_of
from clusteruse.web.job_table import show_job_table
from clusteruse.windows import span_of
from clusteruse.words import count

_SHOWN_ROWS = 2000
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
    st.markdown("##### The same question elsewhere", anchors=False)
    grid = st.grid(2, min_column_width=380, key="graph_elsewhere")
    grid.code(spelling.as_command(query, scope.settings), "bash", wrap_lines=True, height="stretch")
    grid.code(
        spelling.as_python(query, scope.settings), "python", wrap_lines=True, height="stretch"
    )


def _show_table(answer: Answer, query: Query, narrow: Callable[[Group], None]) -> None:
    shown = replace(answer, frame=answer.frame.head(_SHOWN_ROWS))
    groups = shown.frame.select(query.by)
    # A new table for other rows, or a selection would pass to whichever group took its place.
    key = f"graph_groups_{zlib.crc32(groups.write_csv().encode())}"

    def selected() -> None:
        for row, _ in st.session_state[key].selection.cells[:1]:
            narrow(groups.row(row, named=True))

    unknown = "not recorded" if answer.rests_on else "–"
    show_answer(
        shown.in_words(), unknown=unknown, key=key, on_select=selected, selection_mode="single-cell"
    )
    frame, filters = answer.frame, spelling.written_filters(query)
    # Not the answer itself, whose total leads to the data. Streamlit keeps this for minutes.
    detached = replace(answer, totalled=answer.total.copy)

    def workbook() -> bytes:
        from clusteruse.render.workbook import write_workbook

        write_workbook(detached, filters, out := io.BytesIO())
        return out.getvalue()

    with st.container(horizontal=True, vertical_alignment="center"):
        first = f"The first {_SHOWN_ROWS:,} of " * (frame.height > _SHOWN_ROWS)
        st.container().caption(f"{first}{count(frame.height, 'row')}. Click one to narrow to it.")
        name = widgets.file_name(f"clusteruse-by-{'-'.join(query.by)}", answer.clock, answer.window)
        widgets.download("Download CSV", "csv", name, lambda: frame)
        widgets.download_file("Download Excel", f"{name}.xlsx", _WORKBOOK, workbook)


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
