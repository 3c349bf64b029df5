"""The Charges page, and the burn-down."""

import re

import pytest
from playwright.sync_api import expect

from plots import theme
from tests.support.charges import RATES, centre, grant
from tests.support.logs import cli, write
from tests.support.pages import opened, rows, said, tiles

GRANTS = grant("bio", "charge = 100") + grant("geo", "core_hours = 5000")


@pytest.mark.slow
def test_the_page_and_its_links(tmp_path):
    config = centre(tmp_path, settings=RATES + GRANTS)
    page = opened(config=config, page="charges", month="2024-02", statement="geo")
    assert list(tiles(page).values()) == ["67.00", "2", "4", "1"]
    assert [(row["account"], row["billed"]) for row in rows(page)] == [("bio", 60), ("geo", 7)]
    assert [row["billed"] for row in rows(page, "Users")] == [7, "unpriced"]
    assert [row["id"] for row in rows(page, "Unpriced runs")] == ["4"]
    assert "Core-hours of geo, 2024-01-01 to 2024-12-31: 4,981 of 5,000 left." in said(page)

    page = opened(config=config, page="charges", month="1999-01")
    assert "no job records in 1999-01. This is January 2024." in said(page)
    page = opened(config=config, page="explore", metric="charge", by="account")
    assert [row["charge"] for row in rows(page)] == [68, 7]


@pytest.mark.slow
def test_clusters_are_billed_apart_or_together(tmp_path):
    for name in "ab":
        centre(tmp_path / name)
    named = (f'[[clusters]]\nname = "{name}"\nlogs = "{name}/logs"' for name in "ab")
    config = write(tmp_path / "c.toml", *named, RATES, grant("bio", "charge = 200"))
    for clusters, right in {"one": "67.00", "all": "134.00"}.items():
        page = opened(config=config, page="charges", month="2024-02", clusters=clusters)
        assert next(iter(tiles(page).values())) == right
        assert "64.00 of 200.00 left" in said(page)


@pytest.mark.browser
def test_downloads_are_the_commands_files_and_the_burn_down_is_drawn(tmp_path, viewer, serve):
    config, out = centre(tmp_path, settings=RATES + GRANTS), tmp_path / "out"
    assert cli("charges", "--config", config, "--month", "2024-02", "-o", out).code == 0
    url, dashboard = serve("--config", config, "--no-cache"), viewer()
    page = dashboard.page
    page.goto(f"{url}/?page=charges&month=2024-02")
    page.get_by_role("button", name="geo", exact=True).click()
    expect(dashboard.text("Statement of geo")).to_be_visible()
    expect(page).to_have_url(re.compile("statement=geo"))
    for label in ("Workbook", "Statement", "Its runs"):
        with page.expect_download() as started:
            page.get_by_role("button", name=label).click()
        written = (out / started.value.suggested_filename).read_bytes()
        assert started.value.path().read_bytes() == re.sub(rb"<script.*</script>\n", b"", written)

    page.goto(f"{url}/?page=jobs&tab=allocations&period=all")
    left = (
        "[...Bokeh.documents.map((d) => d.get_model_by_name('left')).findLast((m) => m).data.left]"
    )
    drawn = "() => {{ try {{ return String({}) == '{}'; }} catch {{ return false; }} }}".format
    page.wait_for_function(drawn(left, "100,92,32,32,32"))
    page.get_by_role("button", name="geo", exact=True).last.click()
    page.wait_for_function(drawn(left, "5000,5000,5000,4998,4981"))
    expect(dashboard.text("Core-hours left for geo")).to_be_visible()
    assert dashboard.shows(page.locator(".st-key-graph_burn_down"), theme.BLUE)
