"""The tab of GPUs that are held but idle."""

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import Board
from clusteruse.questions.gpus.idle import held_but_idle
from clusteruse.web.formatting import number, percent, show_table
from clusteruse.web.widgets import download
from clusteruse.words import count


def show_idle(dataset: Dataset, board: Board) -> None:
    found, limits = held_but_idle(dataset), dataset.settings.gpus
    rule = f"a load of at most {limits.idle_percent:g}% for over {limits.idle_minutes:g} minutes"
    if not found.idle:
        st.markdown(f"**No GPU is known to be held but idle,** which means {rule}.")
    else:
        table = pl.DataFrame(
            [
                {
                    "users": ", ".join(each.gpu.shares),
                    "server": each.gpu.server,
                    "device": each.gpu.device,
                    "name": each.gpu.name,
                    "gpu_hours": each.gpu_hours,
                    "since": f"{board.clock.wall(each.since):%Y-%m-%d %H:%M}",
                    "util_pct": each.gpu.util_pct,
                    "mem_used_mib": each.gpu.mem_used_mib,
                }
                for each in found.idle
            ],
            infer_schema_length=None,
        )
        with st.container(horizontal=True, vertical_alignment="center"):
            st.container(key="graph_description").markdown(
                f"**{count(table.height, 'GPU')}** held with {rule}: "
                f"**{table['gpu_hours'].sum():,.1f} GPU-hours** wasted so far."
            )
            download("Download idle GPUs", "csv", "clusteruse-idle-gpus", lambda: table)
        longest = found.idle[0].gpu_hours
        columns = {
            "users": "Users",
            "server": "Server",
            "device": "GPU",
            "name": "Model",
            "gpu_hours": st.column_config.ProgressColumn(
                "GPU-hours wasted", format="%.1f", min_value=0, max_value=longest, color="orange"
            ),
            "since": "Idle since",
            "util_pct": percent("Load"),
            "mem_used_mib": number("Memory used, MiB"),
        }
        show_table(table, columns, "unknown")
    if found.unknown:
        st.caption(
            f"{count(found.unknown, 'held GPU')} cannot be judged: in MIG mode, with no load "
            "reading or no history, or on a server that is not reporting."
        )
