"""The bar of sections, and the pages under each."""

import pytest

from clusteruse.web.navigation import Section
from clusteruse.web.pages import PAGES
from tests.support.accounting import three_jobs
from tests.support.logs import steady, write
from tests.support.needs import ROOT
from tests.support.pages import opened

pytestmark = pytest.mark.slow
SAMPLES = ROOT / "log" / "sample"


def switch(page, label):
    return next((each for each in page.segmented_control if each.label == label), None)


def test_six_entries_at_most_and_usage_in_front():
    assert len(Section) <= 6
    assert list(PAGES)[:2] == ["mine", "usage"]  # staff have no page of their own


def test_pilots_and_ranks_share_an_entry():
    page = opened(SAMPLES)
    assert switch(page, "Section").options == [each.value for each in Section]
    switch(page, "Section").set_value("pilots").run()
    assert switch(page, "Page").options == ["Pilots", "Ranks"]
    switch(page, "Page").set_value("ranks").run()
    assert (page.title[0].value, page.query_params["page"]) == ("Ranks", "ranks")
    assert switch(page, "Section").value == "pilots"


@pytest.mark.parametrize(
    "key, title",
    [
        ("usage", "Cluster usage"),
        ("capacity", "Cluster capacity"),
        ("jobs", "Cluster jobs"),
        ("explore", "Explore Cluster"),
        ("compare", "Side by side"),
        ("gpus", "GPUs"),
        ("pilots", "Pilots"),
        ("ranks", "Ranks"),
    ],
)
def test_a_released_link_opens_its_page(tmp_path, key, title):
    three_jobs(tmp_path / "jobs")
    write(tmp_path / "a", *steady("2024-03-01", 3, pairs="queue=gpu, cpu_used=1, cpu_total=4"))
    others = (SAMPLES / kind for kind in ("gpus", "pilots", "ranks"))
    assert opened(tmp_path, *others, page=key).title[0].value == title


def test_a_section_without_data_is_not_offered(tmp_path):
    page = opened(write(tmp_path / "a", *steady("2024-03-01", 3)))
    assert switch(page, "Section").options == ["Overview", "Capacity"]
    assert switch(page, "Page").options == ["Usage", "Now"]
    assert switch(opened(three_jobs(tmp_path / "jobs")), "Page") is None
