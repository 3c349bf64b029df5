"""A page that is left open must let go of outdated data."""

import gc
import weakref

import pytest
from streamlit.testing.v1 import AppTest

from clusteruse.settings import load_settings
from clusteruse.timeline.snapshots import SnapshotTimeline
from clusteruse.web import controls
from clusteruse.web.sites import _shared
from tests.support.logs import load, steady, write
from tests.support.pages import scope_of, tiles


@pytest.mark.slow
def test_a_session_holds_no_earlier_samples(tmp_path):
    script = "import streamlit as st, clusteruse; clusteruse.show_dash(st, logdir={!r})"
    page = AppTest.from_string(script.format(str(tmp_path)), default_timeout=60)
    store = _shared(load_settings([tmp_path]))
    store.current = lambda wait=0: store.refresh()
    for count in range(1, 7):
        write(tmp_path / "a.log", *steady("2024-03-01", count, 60, "cluster=held, cpu_used=12"))
        page.run()
    assert tiles(page)["Core-hours"] == "72"
    gc.collect()
    alive = [
        o for o in gc.get_objects() if type(o) is SnapshotTimeline and o.name.cluster == "held"
    ]
    assert [series.samples.height for series in alive] == [6]


def test_the_report_button_holds_no_data(tmp_path, monkeypatch):
    kept = []
    monkeypatch.setattr(
        controls.st, "download_button", lambda _, content, **__: kept.append(content)
    )
    write(tmp_path / "a.log", *steady("2024-03-01", 12))
    view = scope_of(load(tmp_path))
    controls.report_button(view)
    dataset = weakref.ref(view.dataset)
    del view
    gc.collect()
    assert dataset() is None
    assert "delivered 50" in kept[0]().decode()
