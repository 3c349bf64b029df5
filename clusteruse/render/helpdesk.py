"""The JSON of `job` and `nodes`, and the message for the map of nodes."""

from typing import Any

import polars as pl

from clusteruse.questions.job.explain import Job, with_host_lists
from clusteruse.questions.job.ticket import sentences
from clusteruse.questions.node_use import NodeMap, Survey
from clusteruse.render.charts import stack_view
from clusteruse.render.documents import on_wall_clock, window_keys
from clusteruse.render.files import with_text_times
from clusteruse.timeline import Timeline
from clusteruse.timeline.snapshots import SeriesName
from clusteruse.words import name, printable
from plots import theme

MAP_LAYERS = {
    "occupancy": ("Occupied", theme.BLUE),
    "planned": ("Maintenance", theme.PURPLE),
    "suspect": ("Suspect", theme.YELLOW),
    "down": ("Down", theme.RED),
}
_MOST_NOTE_BYTES = 150_000


def job_document(job: Job) -> dict[str, Any]:
    wait, outages = job.wait, job.outages
    document = {
        "id": job.id,
        "cluster": job.series.cluster,
        "timezone": job.clock.zone,
        "summary": sentences(job),
        "runs": with_text_times(with_host_lists(job.table)).to_dicts(),
        "total": job.figures.total,
        "outages": None if outages is None else outages.drop("run", "ended").to_dicts(),
        "explained": job.place,
        "wait": wait
        and {
            "since": wait.window.start,
            "until": wait.window.end,
            **{key: value for key, value in vars(wait).items() if key != "window"},
            "ran": wait.ran and wait.ran.frame.select("user", "core_hours").to_dicts(),
            "events": None if wait.events is None else wait.events.to_dicts(),
        },
        "suspects": job.suspects,
        "gpus": None if job.gpus is None else job.gpus.to_dicts(),
        "source": job.source,
    }
    return on_wall_clock(document, job.clock, "seconds")


def nodes_document(
    series: SeriesName, found: Survey, failed: pl.DataFrame | None
) -> dict[str, Any]:
    answer = found.answer
    suspects, outages = (
        None if rows is None else rows.to_dicts() for rows in (found.suspects, found.outages)
    )
    document = {
        "cluster": series.cluster,
        **window_keys(answer),
        "nodes": answer.frame.to_dicts(),
        "suspects": suspects,
        "outages": outages,
        "notes": list(answer.notes),
    }
    listed = {} if failed is None else {"failed_runs": with_text_times(failed).to_dicts()}
    return on_wall_clock(document, answer.clock, "seconds") | listed


def map_view(timeline: Timeline, found: Survey, drawn: NodeMap) -> dict[str, Any]:
    """The message for plots/node_map.js. Its size is bounded, whatever the nodes and outages."""
    # The longest outages keep their words, where not all can.
    texts = drawn.notes.group_by("text").len().sort("len", "text", descending=[True, False])
    texts = texts.filter(pl.col("text").str.len_bytes().cum_sum() <= _MOST_NOTE_BYTES)
    notes = drawn.notes.join(texts.with_row_index("number", 1), on="text")
    cells = notes["row"] * drawn.occupancy.shape[1] + notes["column"]
    labels = [
        " – ".join(dict.fromkeys(map(name, ends))) for ends in drawn.rows["first", "last"].rows()
    ]
    grids = {"occupancy": drawn.occupancy, **drawn.shares}
    layers = [
        # Whole percentages pack best. Rounding up keeps the shortest outage in sight.
        {"label": label, "color": color, "shares": pl.Series(grids[key].ravel()).round(3).ceil()}
        for key, (label, color) in MAP_LAYERS.items()
        if key == "occupancy" or grids[key].any()
    ]
    return stack_view(timeline, found.answer.window, found.edges, layers) | {
        "names": labels,
        "firsts": list(map(name, drawn.rows["first"])),
        "notes": ["", *map(printable, texts["text"])],
        "noted": pl.zeros(drawn.occupancy.size, pl.UInt32, eager=True).scatter(
            cells, notes["number"]
        ),
    }
