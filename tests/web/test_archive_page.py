"""The page on the full synthetic archive, which ends on 3 October 2025 at 15:10."""

import re

import polars as pl
import pytest
from playwright.sync_api import expect

from plots import theme

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_charts_are_painted(viewer, archive_url, scheme):
    page = viewer(color_scheme=scheme).open(archive_url)
    assert page.titles() == ["Synthetic % Usage", "Jobs"]
    for figure, color in ((0, theme.BLUE), (0, theme.ORANGE), (1, theme.BLUE)):
        assert page.columns_with(figure, color).mean() > 0.7
    assert not page.columns_with(0, theme.GREEN).any()  # no GPUs are logged
    assert (page.pixels(0).mean() > 128) == (scheme == "light")
    expect(page.text("Stale data: the newest sample, from 2025-10-03 15:10")).to_be_visible()


def test_every_period_shows_the_true_figures(viewer, archive_url, full_archive):
    page = viewer().open(archive_url)
    for key, label, resolution, rows in (
        ("1w", "1 Week", "Single samples", 2016),
        ("1m", "1 Month", "1 h means", 30 * 24 + 1),
        ("1y", "1 Year", "4 h means", 365 * 6 + 1),
        ("all", "All", "24 h means", 3177),
        ("1d", "1 Day", "Single samples", 288),
    ):
        page.period(label)
        page.wait_for_rows(f"== {rows}")
        truth = full_archive.truth[key]
        expect(page.text(resolution)).to_be_visible()
        expect(page.figure("Utilization")).to_have_text(f"{truth['utilization_percent']:.1f}%")
        expect(page.figure("jobs queued")).to_have_text(f"{truth['mean']['jobs_queued']:.0f}")
        assert page.columns_with(0, theme.BLUE).mean() > 0.7
    assert page.page.evaluate("Bokeh.documents.length") == 1


def test_node_counts_and_other_keys(viewer, archive_url):
    page = viewer().open(archive_url)
    assert page.columns_with(0, theme.PURPLE).mean() < 0.02
    page.text("Show node counts").click()
    page.wait_for("model('nodes_offline')?.data_source.data.at.length")
    assert page.model("nodes_offline", ".y_range_name") == "second"
    assert page.columns_with(0, theme.PURPLE).mean() > 0.2

    page.page.get_by_role("combobox", name="Chart other keys").click()
    page.page.get_by_role("option", name="Cores in total").click()
    page.wait_for("model('cpu_total')?.data_source.data.at.length")
    assert set(page.values("cpu_total")) - {None} == {33160}
    expect(page.page).to_have_url(re.compile(r"\?nodes=1&keys=cpu_total$"))
    page.wait_for("Bokeh.documents.length == 1")


def test_zoom_from_all_to_single_samples_and_back(viewer, archive_url):
    page = viewer().open(f"{archive_url}/?period=all")
    whole = page.figure("Core-hours").inner_text()
    page.drag(-1, 0.5, 0.6)
    expect(page.text("3 h means")).to_be_visible()
    page.wait_for_rows("< 3000").drag(0, 0.4, 0.5)
    expect(page.text("15 min means")).to_be_visible()
    page.wait_for("model('window').end - model('window').start < 40 * 864e5")
    page.wait_for_rows("> 3000").drag(1, 0.2, 0.25)
    expect(page.text("Single samples")).to_be_visible()
    page.wait_for_rows("< 500")
    times = page.model("rows", ".data.at.slice(0, 2).join()").split(",")
    assert float(times[1]) - float(times[0]) == 5 * 60_000
    expect(page.figure("Core-hours")).not_to_have_text(whole)
    samples = sum(value is not None for value in page.values("jobs_running"))
    expect(page.text(f"Data ({samples} items)")).to_be_visible()

    page.page.mouse.dblclick(*page.point(0, 0.5))
    page.wait_for_rows("> 1500")
    page.page.get_by_role("button", name="Back to All").click()
    page.wait_for_rows("== 3177")
    expect(page.figure("Core-hours")).to_have_text(whole)


def test_dragging_the_navigator_moves_the_window(viewer, archive_url):
    page = viewer().open(archive_url)
    start = page.model("window", ".start")
    page.drag(-1, 15 / 16, 11 / 16)  # two of the navigator's eight days
    expect(page.page).to_have_url(re.compile("from=2025-09-30"))
    assert page.model("window", ".start") == pytest.approx(start - 2 * 864e5, abs=36e5)
    page.page.go_back()
    page.wait_for(f"model('window').start == {start}")
    expect(page.page.get_by_role("button", name="Back to")).to_have_count(0)


def test_a_link_reproduces_the_view(viewer, archive_url):
    page = viewer().open(f"{archive_url}/?period=1w&nodes=1")
    page.page.locator(".bk-Legend").get_by_text("Nodes %").click()
    expect(page.page).to_have_url(re.compile("hide=nodes_running_percent"))
    page.drag(0, 0.3, 0.4)
    page.wait_for_rows("< 300")
    expect(page.page).to_have_url(re.compile("from=2025-09-28"))

    other = viewer(timezone_id="Asia/Tokyo").open(page.page.url)
    for key in ("cpu_percent", "nodes_running"):
        assert other.values(key) == page.values(key)
    expect(page.figure("Core-hours")).to_have_text(other.figure("Core-hours").inner_text())
    assert not other.columns_with(0, theme.ORANGE).any()
    expect(other.page.get_by_role("button", name="Back to 1 Week")).to_be_visible()


@pytest.mark.parametrize("pause", [0, 100])
def test_the_last_of_two_quick_clicks_wins(viewer, archive_url, pause):
    page = viewer().open(archive_url)
    page.page.evaluate(
        """async (pause) => {
            const buttons = document.querySelectorAll(".st-key-graph_period button");
            buttons[1].click();
            await new Promise((done) => setTimeout(done, pause));
            buttons[2].click();
        }""",
        pause,
    )
    page.wait_for_rows("== 721")
    expect(page.page).to_have_url(f"{archive_url}/?period=1m")


def test_custom_starts_from_the_same_samples(viewer, archive_url, full_archive):
    page = viewer().open(archive_url)
    page.period("Custom")
    expect(page.page.get_by_role("button", name="Back to 1 Day")).to_be_visible()
    expect(page.text(f"Data ({full_archive.truth['1d']['samples']} items)")).to_be_visible()
    expect(page.figure("Core-hours")).to_have_text(f"{full_archive.truth['1d']['core_hours']:,.0f}")


def test_a_broken_link_says_so_and_shows_the_default(viewer, archive_url):
    page = viewer().open(f"{archive_url}/?period=never&from=soon&keys=nothing&cluster=zzz")
    expect(page.text("The logs hold no zzz. This is Synthetic.")).to_be_visible()
    expect(page.text("is no time from 1900 to 2200")).to_be_visible()
    page.wait_for_rows("== 288")


def test_table_downloads_and_data_quality(viewer, archive_url, full_archive):
    page, truth = viewer().open(f"{archive_url}/?period=1m"), full_archive.truth

    def download(label):
        with page.page.expect_download() as started:
            page.page.get_by_role("button", name=label).click()
        return started.value.path()

    page.text("Data (721 items)").click()
    expect(page.text("Rows 1 to 15 of 721")).to_be_visible()
    assert pl.read_csv(download("Download CSV"))["samples"].sum() == truth["1m"]["samples"]
    page.text("Raw samples").click()
    expect(page.text(f"Data ({truth['1m']['samples']:,} items)")).to_be_visible()
    expect(page.cell("2025-09-03 15:15:00")).to_be_attached()
    page.page.get_by_role("button", name="Next page").click()
    expect(page.text("Rows 16 to 30")).to_be_visible()
    raw = pl.read_parquet(download("Download Parquet"))
    assert raw["cpu_used"].cast(pl.Int64).sum() / 12 == pytest.approx(truth["1m"]["core_hours"])
    file, line, used = raw.select("file", "line", "cpu_used").row(-1)
    assert f"cpu_used={used}," in (full_archive.folder / file).read_text().split("\n")[line - 1]

    page.text("Data quality (16 rejected, 925 conflicting)").click()
    expect(page.text("920,115 lines = 908,833 kept + 10,341 duplicates")).to_be_visible()
    page.text("Download lines").scroll_into_view_if_needed()
    expect(page.cell("does not start with a time")).to_be_attached()


def test_a_narrow_screen_needs_no_sideways_scrolling(viewer, archive_url):
    page = viewer(width=390).open(f"{archive_url}/?nodes=1")
    frame = page.frame(0)
    last = page.page.locator(".bk-Legend").get_by_text("Nodes offline").bounding_box()
    assert last["x"] + last["width"] <= 390
    assert last["y"] + last["height"] <= frame["y"] + 1
    main = page.page.get_by_test_id("stMain")
    assert main.evaluate("(main) => main.scrollWidth <= main.clientWidth")
