"""The window control, and that nothing typed is lost on its way to the page or to a download."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.support.accounting import three_jobs
from tests.support.logs import steady, write
from tests.support.pages import components, edit, opened, tiles
from tests.support.ranks import trace


@pytest.fixture
def log(tmp_path):
    """50 cores, from 1 September 2024 to 29 December."""
    return write(tmp_path / "a.log", *steady("2024-09-01", 120 * 24, 60))


@pytest.mark.slow
@pytest.mark.parametrize(
    "typed, ends, fault",
    [
        ({"from": "2024-11-01", "to": "2024-11-30"}, ["11-01 00:00", "12-01 00:00"], None),
        ({"from": "2024/10/05 12:30"}, ["10-05 12:30", "10-11 00:00"], None),
        ({"from": "2024-11-01"}, ["11-01 00:00", "11-11 00:00"], None),  # To moves along
        ({"to": "2024-09-20"}, ["09-11 00:00", "09-21 00:00"], None),
        ({"from": "2024-11-0"}, ["10-01 00:00", "10-11 00:00"], "From: '2024-11-0' is no time"),
        ({"to": None}, ["10-01 00:00", "10-11 00:00"], "To: 'None' is no time"),
        ({"from": "2024-11-02", "to": "2024-11-01"}, ["10-01 00:00", "10-11 00:00"], "not before"),
        ({"from": "2024-11-01", "session": "earlier"}, ["10-01 00:00", "10-11 00:00"], None),
    ],
)
def test_typed_ends(log, typed, ends, fault):
    page = opened(log, **{"from": "2024-10-01", "to": "2024-10-10"})
    assert tiles(page)["Core-hours"] == "12,000"
    (shown,) = components(edit(page, *components(page, "window"), **typed), "window")
    assert [shown["from"][5:], shown["to"][5:]] == ends
    assert fault in shown["fault"] if fault else shown["fault"] is None


@pytest.mark.browser
def test_what_is_typed_outlasts_tab_a_new_sample_and_a_slip(viewer, serve, log):
    view = viewer().open(serve(log))
    keys, start, end = view.page.keyboard, view.end("From"), view.end("To")
    start.fill("2024-10-")
    with log.open("a") as file:
        file.write("2024-12-30 00:00, cpu_used=50, cpu_total=100\n")
    expect(end).to_have_value("2024-12-30 00:00")
    expect(start).to_have_value("2024-10-")
    keys.press("Enter")
    expect(view.text("'2024-10-' is no time")).to_be_visible()
    keys.type("01")
    keys.press("Tab")
    keys.type("2024-10-02")
    keys.press("Enter")
    expect(view.figure("Core-hours")).to_have_text("2,400")
    expect(end).to_have_value("2024-10-03 00:00")
    expect(end).to_be_focused()
    expect(view.text("is no time")).to_have_count(0)

    def pick(*names):
        for name in ("Calendar", *names):
            view.page.get_by_role("button", name=name, exact=True).click()

    for names, hours in (
        (["November 2024"], "36,000"),
        (["Q3 2024"], "36,000"),  # of which only September is logged
        (["Next month", "5 October 2024", "3 October 2024"], "3,600"),
        (["All of 2024"], "144,050"),
    ):
        view.period("1 Week")
        expect(view.figure("Core-hours")).to_have_text("8,400")
        pick(*["Previous month"] * 3 * (len(names) > 1), *names)
        expect(view.figure("Core-hours")).to_have_text(hours)

    # With the calendar still open, and before the page has followed.
    pick("Previous month", "1 November 2024")
    with view.page.expect_download() as report:
        view.page.get_by_role("button", name="Report").click()
    assert report.value.suggested_filename == "clusteruse-report-20241101-0000-20241102-0000.html"
    assert "1,200 core-hours" in report.value.path().read_text()
    expect(view.page).to_have_url(re.compile("from=2024-11-01T00%3A00&to=2024-11-02T00%3A00"))


@pytest.mark.browser
def test_a_download_follows_a_search_without_enter_and_a_sort(viewer, serve, tmp_path):
    three_jobs(tmp_path / "logs" / "a")
    for rank in range(3):
        trace(tmp_path / "logs" / "job" / f"{rank}.json", rank)
    url = serve(tmp_path / "logs")
    page = viewer().open(f"{url}/?period=all&page=jobs&tab=list").page

    def downloaded():
        with page.expect_download() as download:
            page.get_by_role("button", name="Download jobs").click()
        return [job["id"] for job in csv.DictReader(download.value.path().read_text().split("\n"))]

    cores = page.get_by_role("columnheader", name="Cores")
    cores.get_by_role("button").press("Enter")
    page.keyboard.press("Enter")
    assert downloaded() == ["3", "1", "2"]
    expect(cores).to_have_attribute("aria-sort", "ascending")
    page.get_by_label("Search jobs").fill("ana")
    assert downloaded() == ["3", "1"]
    # The pointer on a table brings up nothing that covers the button.
    page.locator("td").first.hover()
    assert downloaded() == ["3", "1"]

    # On a phone, a table fades where its edge cuts it, until it is scrolled to its end.
    page.set_viewport_size({"width": 390, "height": 800})
    frame = page.locator(".frame", has=cores)
    expect(frame).not_to_have_css("mask-image", "none")
    frame.evaluate("frame => frame.scrollLeft = frame.scrollWidth")
    expect(frame).to_have_css("mask-image", "none")

    page.goto(f"{url}/?page=ranks&detail=recipes&recipe=step_trace_time")
    expect(page.get_by_role("button", name="Download CSV").first).to_be_visible()
    page.get_by_role("textbox", name="Ranks", exact=True).fill("2")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").first.click()
    steps = csv.DictReader(download.value.path().read_text().split("\n"))
    assert {step["rank"] for step in steps} == {"2"}
