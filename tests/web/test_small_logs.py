"""The page on logs small enough to check by eye."""

import os
import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from plots import theme
from tests.support.browser import CLUSTERUSE
from tests.support.logs import steady, write
from tests.support.slurm import local_slurm

pytestmark = pytest.mark.browser


def test_a_gap_is_a_gap_and_zero_is_zero(serve, viewer, tmp_path):
    busy = steady("2024-03-01 00:00", 2, pairs="cpu_used=80, cpu_total=100")
    idle = steady("2024-03-01 06:00", 2, pairs="cpu_used=0, cpu_total=100")
    page = viewer().open(serve(write(tmp_path / "a.log", *busy, *idle)) + "/?period=all")
    assert page.values("cpu_percent") == [80, 80, None, 0, 0]
    painted = page.columns_with(0, theme.BLUE)
    assert painted[:15].any() and painted[-40:].any() and not painted[40:-50].any()
    expect(page.figure("Utilization")).to_have_text("40.0%")
    expect(page.figure("Coverage")).to_have_text("5.4%")
    expect(page.figure("jobs running")).to_have_count(0)
    expect(page.text("4 of 74 expected samples")).to_be_visible()
    expect(page.hover(0, 0.5)).to_contain_text("no data")


def test_axis_hover_and_table_agree_whatever_the_zones(serve, viewer, tmp_path):
    log = write(tmp_path / "a.log", "2024-03-01 00:05, cpu_used=50, cpu_total=100, jobs_held=7")
    url = serve(log, "--timezone", "Africa/Johannesburg", env=os.environ | {"TZ": "Asia/Tokyo"})
    page = viewer(timezone_id="America/Denver").open(f"{url}/?period=all")
    drawn = datetime.fromtimestamp(page.model("rows", ".data.at[0]") / 1000, UTC)
    assert drawn == datetime(2024, 3, 1, 0, 5, tzinfo=UTC)
    assert page.model("navigator", ".below[0].axis_label.text") == "Time (Africa/Johannesburg)"
    tooltip = page.hover(0, 0.1)
    expect(tooltip).to_contain_text("1 Mar 2024 00:05 (Africa/Johannesburg)")
    expect(tooltip).to_contain_text(re.compile(r"CPU %\s*50%.*Jobs held\s*7"))
    page.text("Data (1 item)").click()
    expect(page.cell("2024-03-01 00:05:00+02:00")).to_be_attached()


def test_an_hour_of_outage_shows_in_nine_years(serve, viewer, tmp_path):
    lines = steady("2016-01-01 00:00", 9 * 365 * 24, 60, "cpu_used=90, cpu_total=100")
    lines[len(lines) // 2] = lines[len(lines) // 2].replace("=90", "=0")
    page = viewer().open(serve(write(tmp_path / "a.log", *lines)) + "/?period=all")
    pixels = page.pixels(0)
    low = pixels[int(0.7 * len(pixels))]
    blue = (low[:, 2] - low[:, 0] > 20).nonzero()[0] / len(low)
    assert len(blue) and abs(blue - 0.5).max() < 0.005


def test_changes_are_against_the_window_before(serve, viewer, tmp_path):
    start = datetime.now().replace(second=0) - timedelta(days=2, minutes=-5)
    pairs = "cpu_used={}, cpu_total=100, nodes_offline={}"
    before = steady(start.isoformat(), 288, pairs=pairs.format(40, 5))
    after = steady((start + timedelta(1)).isoformat(), 288, pairs=pairs.format(50, 2))
    page = viewer().open(serve(write(tmp_path / "a.log", *before, *after)))
    expect(page.page.get_by_test_id("stMetricDelta")).to_have_text(["+10.0 pts", "+25.0%", "-3"])
    expect(page.figure("Core-hours")).to_have_text("1,200")
    expect(page.text("Stale data")).to_have_count(0)


def test_core_hours_are_not_compared_across_unlike_coverage(serve, viewer, tmp_path):
    log = write(tmp_path / "a.log", *steady("2023-06-01", 24, 60), *steady("2024-06-01", 336, 60))
    page = viewer().open(serve(log) + "/?period=1y")
    expect(page.text("coverage differs")).to_have_count(2)  # utilization and core-hours


def test_clusters_are_offered_apart_and_their_names_stay_text(serve, viewer, tmp_path):
    hostile = "<img src=x onerror=alert(1)> ![x](http://127.0.0.1:9/x) $$x$$ :red[y] www.a.example"
    first = steady("2024-03-01 00:00", 3, pairs=f'cluster="{hostile}", cpu_used=1, cpu_total=10')
    second = steady("2024-03-01 00:00", 3, pairs="cluster=beta, cpu_used=9, cpu_total=10")
    page = viewer().open(serve(write(tmp_path / "a.log", *first, *second)))
    heading = page.page.get_by_role("heading")
    assert heading.inner_text().replace("\u2060", "") == f"{hostile} usage"
    expect(heading.locator("a, img, .katex")).to_have_count(0)
    assert page.titles() == [f"{hostile} % Usage"]
    expect(page.figure("Utilization")).to_have_text("10.0%")
    page.page.get_by_role("combobox", name="Cluster or queue").click()
    page.page.get_by_role("option", name="beta").click()
    expect(page.figure("Utilization")).to_have_text("90.0%")
    expect(page.page).to_have_url(re.compile("cluster=beta"))


def test_an_unusable_path_says_where_it_looked_then_opens(serve, viewer, tmp_path):
    write(tmp_path / "notes.txt", "nothing to see")
    page = viewer()
    page.page.goto(serve(tmp_path))
    expect(page.text("No logs found")).to_be_visible()
    expect(page.text(f"{tmp_path} (1 file)")).to_be_visible()
    expect(page.cell("notes.txt")).to_be_attached()
    expect(page.text("Demo")).to_have_count(0)
    write(tmp_path / "a.log", *steady("2024-03-01 00:00", 3))
    page.wait_for_rows("== 3")


def test_without_logs_a_labelled_demo_shows_until_there_are_some(serve, viewer, tmp_path):
    write(tmp_path / "log" / "clusteruse" / "b.log", "2024-06-01 00:00 cores_used=5")
    page = viewer().open(serve(cwd=tmp_path) + "/?period=all")
    expect(page.text("b.log is no log: no snapshot key")).to_be_visible()
    expect(page.text("Demo: a simulated cluster")).to_be_visible()
    assert len(page.values("gpu_percent")) > 3 * 365
    write(tmp_path / "log" / "clusteruse" / "a.log", *steady("2024-03-01 00:00", 3))
    page.wait_for_rows("== 3")
    expect(page.text("Demo")).to_have_count(0)


def test_new_lines_arrive_and_the_zoom_and_table_stay(serve, viewer, tmp_path):
    lines, folder = steady("2024-03-01 00:00", 14), tmp_path / "logs"
    write(folder / "a.log", *lines[:12])
    url = serve(folder)
    following = viewer().open(url)
    page = viewer().open(f"{url}/?from=2024-03-01T00:30&to=2024-03-01T02:00")
    page.text("Data (6 items)").click()
    expect(page.text("Raw samples")).to_be_visible()
    window = page.model("window", ".start")

    write(folder / "a.log", *lines[:13])
    following.wait_for_rows("== 13")
    page.wait_for_rows("== 7")
    expect(page.text("Data (7 items)")).to_be_visible()
    expect(page.cell("2024-03-01 01:00:00")).to_be_attached()
    assert page.model("window", ".start") == window

    folder.rename(tmp_path / "away")
    expect(page.text("has gone, or is empty")).to_be_visible()
    assert page.values("cpu_percent") == [50] * 7
    write(tmp_path / "away" / "a.log", *lines).parent.rename(folder)
    page.wait_for_rows("== 8")
    expect(page.text("has gone")).to_have_count(0)
    expect(page.text("Raw samples")).to_be_visible()


@pytest.mark.slurm
def test_a_real_slurm_reaches_the_page(serve, viewer, tmp_path):
    with local_slurm(tmp_path / "slurm") as slurm:
        slurm.fill()
        collect = [*CLUSTERUSE, "collect", "--out", tmp_path / "logs"]
        subprocess.run(collect, env=slurm.env, check=True)
    page = viewer().open(serve(tmp_path / "logs") + "/?period=all")
    # The workload that fill() describes: 6 of 16 cores, for a lone sample's five minutes.
    for label, value in (
        ("Utilization", "37.5%"),
        ("Core-hours", "0.5"),
        ("jobs running", "3"),
        ("jobs queued", "5"),
        ("nodes offline", "1"),
    ):
        expect(page.figure(label)).to_have_text(value)
    assert (page.values("jobs_held"), page.values("gpu_percent")) == ([2], [50])
    assert page.columns_with(0, theme.BLUE).any()
    expect(page.text("Data quality (0 rejected, 0 conflicting)")).to_be_visible()
