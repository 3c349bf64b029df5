"""The tabs of the week's heat map and the load-duration curve."""

import numpy as np
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.capacity.patterns import (
    WEEKDAYS,
    by_hour_of_week,
    cheapest_slot,
    load_duration,
)
from clusteruse.questions.series import Series
from clusteruse.web import choices
from clusteruse.web.charts import show_figure
from clusteruse.windows import Window
from plots.duration import duration_document
from plots.week import week_document

_NOTHING = "No cores were counted in this window."


def show_week(dataset: Dataset, series: Series, window: Window) -> None:
    week = by_hour_of_week(series, window, dataset.settings)
    if np.isnan(week).all():
        st.markdown(f"{_NOTHING[:-1]}, outages and maintenance aside.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        place = st.container(key="graph_slot_text")
        slot = cheapest_slot(week, int(choices.pick("slot", "Length of the maintenance")))
    marked = []
    if slot is None:
        place.markdown(
            "The cheapest slot for maintenance needs every hour of the week. Pick a longer period."
        )
    else:
        marked = [(slot.first_hour + hour) % len(week) for hour in range(slot.hours)]
        place.markdown(
            f"The cheapest {slot.hours} hours for maintenance start on "
            f"**{WEEKDAYS[slot.first_hour // 24]} at {slot.first_hour % 24:02}:00**, with "
            f"{slot.utilization_percent:.1f}% of the cores in use against {week.mean():.1f}% "
            "over the week."
        )
    title = "Utilization by weekday and hour"
    show_figure(week_document(title, WEEKDAYS, week.round(2).tolist(), marked), "graph_week")
    st.caption("Outages and maintenance are left out. Jobs must drain before the slot begins.")


def show_duration(dataset: Dataset, series: Series, window: Window) -> None:
    curve, target = load_duration(series, window), dataset.settings.target_percent
    if curve.is_empty():
        st.markdown(_NOTHING)
        return

    def reached_for(share: int) -> float:
        percent: float = curve.filter(curve["share"] >= share - 1e-9)["percent"][0]
        return percent

    said = (
        f"For half of the time, **{reached_for(50):.1f}%** or more of the cores were in use, "
        f"and for nine tenths of it **{reached_for(90):.1f}%** or more."
    )
    if target:
        shares = curve.filter(curve["percent"] >= target)["share"]
        share = shares[-1] if len(shares) else 0
        said += f" The target of {target:g}% (dashed) was reached for **{share:.1f}%** of the time."
    st.markdown(said)
    show_figure(duration_document("Load duration", curve, target), "graph_duration")
