"""Pilots and Ranks stay on their subject, and say in plain words what it lacks."""

import os

import pytest

from clusteruse.demo.pilots import Pilot, Task, write_session
from clusteruse.settings import load_settings
from clusteruse.web.sites import _shared
from tests.support.logs import write
from tests.support.pages import opened, said, tiles
from tests.support.pilots import T0
from tests.support.ranks import trace

pytestmark = pytest.mark.slow
OLD, NEW = (f"rp.session.login.bob.01967{day}.0000" for day in (5, 6))


def again(page, folder):
    _shared(load_settings([folder])).refresh()
    assert not page.run().exception
    return {box.label: box for box in page.selectbox}


def test_a_newer_job_leaves_the_ranks_page_on_its_own(tmp_path):
    for rank in range(3):
        os.utime(trace(tmp_path / "old" / f"{rank}.json", rank), (T0, T0))
    page = opened(tmp_path, ranks="1-2")
    assert (page.query_params["job"], page.query_params["ranks"]) == ("old", "1-2")
    trace(tmp_path / "new" / "1.json", 1)
    job = again(page, tmp_path)["Job"]
    assert (job.options, job.value, tiles(page)["Ranks"]) == (["new", "old"], "old", "2")
    assert opened(tmp_path).query_params["job"] == "new"


def test_a_newer_session_leaves_the_pilots_page_on_its_own(tmp_path):
    write_session(tmp_path, OLD, T0, [Pilot(4, 0, 0, [Task(1, 0, 10)] * 3)])
    page = opened(tmp_path)
    assert page.query_params["session"] == OLD
    write_session(tmp_path, NEW, T0 + 86_400, [Pilot(4, 0, 0, [Task(1, 0, 10)] * 5)])
    session = again(page, tmp_path)["Session"]
    assert (session.options, session.value, tiles(page)["Tasks"]) == ([NEW, OLD], OLD, "3")


def test_another_cluster_starts_with_its_own_job(tmp_path):
    for name in "ab":
        trace(tmp_path / name / f"of-{name}" / "0.json", 0)
    tables = (f'[[clusters]]\nname = "{name}"\nlogs = ["{name}"]' for name in "ab")
    page = opened(config=write(tmp_path / "site.toml", *tables))
    page.selectbox[0].set_value("b").run()
    assert page.query_params["job"] == "of-b"
    assert "not here" not in said(page)


@pytest.mark.parametrize(
    "url",
    [{"detail": "slow"}, {"detail": "collectives"}, {"detail": "recipes", "recipe": "slow_rank"}],
)
def test_an_empty_tab_says_what_the_profiles_lack(tmp_path, url):
    trace(tmp_path / "job" / "0.json", 0)
    text = said(opened(tmp_path, **url))
    assert "These profiles do not record what this needs. Left out rank 0: " in text
    assert "no rank to work on" not in text
