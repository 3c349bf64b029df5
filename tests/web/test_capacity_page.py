"""The Capacity and side-by-side pages, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from plots import theme
from tests.support.accounting import three_jobs
from tests.support.browser import CLUSTERUSE, serving
from tests.support.capacity import story
from tests.support.logs import steady, write

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("capacity page")]

SETTINGS = """
target_percent = 80
[[clusters]]
name = "North"
logs = "n"
[[clusters]]
name = "South"
logs = "s"
cores = 10
[[clusters]]
name = "West"
logs = "w"
[[maintenance]]
from = 2024-03-12
to = 2024-03-12
cluster = "North"
"""


@pytest.fixture(scope="module")
def url(browser, tmp_path_factory):
    """North has two weeks from Monday 4 March: quiet Sunday nights, and two days half down."""
    folder = tmp_path_factory.mktemp("capacity")
    write(folder / "clusteruse.toml", SETTINGS)
    day, sunday = "." * 24, "." * 20 + "IIII"
    week = [day * 3, "D" * 12 + "." * 12, day * 2, sunday, day, "D" * 24, day * 4, sunday]
    story(folder / "n" / "a", "".join(week), 60)
    gpu = steady("2024-03-04 00:00", 14 * 24, 60, "queue=gpu, cpu_used=2, cpu_total=8")
    write(folder / "n" / "b", *gpu)
    jobs = three_jobs(folder / "s" / "a")
    jobs.write_text(jobs.read_text().replace("03-01", "03-05"))
    (folder / "w").mkdir()
    with serving([*CLUSTERUSE, "serve", "--no-cache"], cwd=folder) as running:
        yield running


def share_with(page, color):
    return page.columns_with(0, color).mean()


def test_the_parts_are_drawn_and_an_event_opens_its_window(viewer, url):
    page = viewer().open(f"{url}/?period=all&page=capacity")
    # 36 of 336 hours with half of the cores down, 24 of them as planned.
    expect(page.figure("Availability")).to_have_text("94.6%")
    expect(page.text("98.1% but for maintenance")).to_be_visible()
    expect(page.figure("Offline")).to_have_text("1,800")
    assert 0.02 < share_with(page, theme.RED) < 36 / 336
    assert page.model("shaded", ".data.left.length") == 1
    expect(page.text("Hatched: planned maintenance")).to_be_visible()
    expect(page.hover(0, 3.1 / 14)).to_contain_text(re.compile(r"7 Mar.*Offline\s*50\s*50%", re.S))
    expect(page.cell("planned; up to 50% of the cores")).to_be_attached()

    page.cell("2024-03-07 12:00").click()  # its end
    expect(page.page).to_have_url(re.compile("from=2024-03-06T21%3A00&to=2024-03-07T15%3A00"))
    expect(page.figure("Offline")).to_have_text("600")
    page.wait_for("model('shaded').data.left.length == 0")
    assert share_with(page, theme.RED) > 0.5
    page.page.go_back()
    expect(page.figure("Offline")).to_have_text("1,800")
    page.drag(0, 0.02, 0.15)
    expect(page.text("No events in this window")).to_be_visible()


def test_the_week_the_curve_and_the_months(viewer, url):
    page = viewer().open(f"{url}/?period=all&page=capacity&panel=week")
    expect(page.text("Sunday at 20:00, with 40.0% of the cores in use")).to_be_visible()
    source = "Bokeh.documents.map((d) => d.get_model_by_name('{}')).findLast(Boolean)?.data"
    page.page.wait_for_function(f"{source.format('cells')}?.percent.length == 168")
    assert page.shows(page.page.locator(".st-key-graph_week"), theme.ORANGE)
    page.page.get_by_role("tab", name="Load duration").click()
    expect(page.text("The target of 80% (dashed) was reached for 86.9%")).to_be_visible()
    page.page.wait_for_function(f"{source.format('curve')}?.percent.join() == '90,50,40'")
    assert page.shows(page.page.locator(".st-key-graph_duration"), theme.BLUE)
    page.page.get_by_role("tab", name="Months").click()
    expect(page.cell("2024-03")).to_be_attached()
    expect(page.page).to_have_url(re.compile("panel=months"))


def test_clusters_and_queues_side_by_side_and_one_at_a_time(viewer, url):
    page = viewer().open(f"{url}/?period=all&page=compare")
    assert page.titles() == ["Clusters: CPU %", "Queues of North: CPU %"]
    assert (set(page.values("cluster0")), set(page.values("queue0"))) == ({40, 50, 90}, {25})
    assert [value for value in page.values("cluster1") if value] == [40, 120, 20, 20]
    assert page.columns_with(0, theme.ORANGE).any()
    expect(page.cell("North / gpu")).to_be_attached()
    expect(page.text("West is left out")).to_be_visible()

    def choose(name):
        page.page.get_by_role("combobox", name="Cluster or queue").click()
        page.page.get_by_role("option", name=name, exact=True).click()

    page.section("Capacity")
    expect(page.text("North capacity")).to_be_visible()
    choose("West")
    expect(page.text("No logs found")).to_be_visible()
    choose("South")
    expect(page.text("South capacity")).to_be_visible()
    expect(page.figure("Utilization")).to_have_text("50.0%")
    expect(page.page).to_have_url(re.compile("cluster=South"))
