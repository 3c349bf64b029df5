"""A page that is left open must let go of outdated data."""

import gc

from streamlit.testing.v1 import AppTest

from clusteruse.analysis.series import Series
from clusteruse.settings import load_settings
from clusteruse.web.live import shared_store
from tests.support.logs import steady, write


def test_a_session_holds_no_earlier_samples(tmp_path):
    script = "import streamlit as st, clusteruse; clusteruse.show_dash(st, logdir={!r})"
    page = AppTest.from_string(script.format(str(tmp_path)), default_timeout=60)
    store = shared_store(load_settings([tmp_path]))
    store.current = lambda wait=0: store.refresh()
    for count in range(1, 7):
        write(tmp_path / "a.log", *steady("2024-03-01", count, 60, "cluster=held, cpu_used=12"))
        page.run()
    assert page.metric[1].value == "72"
    gc.collect()
    alive = [o for o in gc.get_objects() if type(o) is Series and o.name.cluster == "held"]
    assert [series.samples.height for series in alive] == [6]
