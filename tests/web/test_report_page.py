"""The report in Chromium: with no network, on paper, and from its button."""

import io
import re
import sys

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from plots import theme
from tests.support.accounting import sacct
from tests.support.logs import cli, steady, write

pytestmark = pytest.mark.browser

NAME = '<img src="x">{{7*7}}&amp;'
LOGO = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9" onload="console.log('ran')">
<script>console.log("ran")</script><image href="logo.svg"/>
<rect width="9" height="9" fill="#123456"/>
</svg>"""
HOST = """
import streamlit as st
from clusteruse import show_dash

st.session_state.setdefault("graph_period", "all")
show_dash(st, logdir="logs")
"""


@pytest.fixture
def report(tmp_path):
    """Three quarters in use for the first half of a day. Then a quarter, and half offline."""
    write(
        tmp_path / "logs" / "a.log",
        *steady("2024-03-01", 144, pairs="cpu_used=75, cpu_total=100, cpu_offline=0"),
        *steady("2024-03-01 12:00", 144, pairs="cpu_used=25, cpu_total=100, cpu_offline=50"),
    )
    rows = (f"1|{NAME}|{NAME}|@00:00|@12:00|75", f"2|{'w' * 200}|geo|@12:00|@23:00|25")
    sacct(tmp_path / "logs" / "jobs.txt", "JobID|User|Account|Start|End|NCPUS", *rows)
    logo = write(tmp_path / "logo.svg", LOGO)
    config = write(tmp_path / "clusteruse.toml", "[report]", f"logo = {logo.name!r}")
    flags = "--config", config, "-o", tmp_path / "report.html"
    assert cli("report", tmp_path / "logs", *flags).code == 0
    return tmp_path / "report.html"


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


def painted(element, color):
    picture = np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB")).astype(int)
    return abs(picture - list(bytes.fromhex(color[1:]))).sum(axis=2) < 12


def test_it_draws_offline_and_prints(page, report):
    asked = []
    page.on("console", lambda message: asked.append(message.text))  # as of a blocked request
    page.on("request", lambda request: asked.append(request.url))
    page.goto(report.as_uri())
    assert asked == [report.as_uri()]
    assert page.locator("script").count() == 0
    assert painted(page.locator("img"), "#123456").mean() > 0.9
    expect(page.locator("#summary")).to_contain_text(f"The largest account, {NAME}, took 76.6%")
    expect(page.locator("[data-by=user] bdi").first).to_have_text(NAME)

    def heights(section, color):
        """How much of the chart's 160 pixels a colour spans, early and late in the day."""
        pixels = painted(page.locator(f"#{section} .chart"), color)
        rows = (part.any(axis=1).nonzero()[0] for part in np.array_split(pixels, 5, axis=1)[::4])
        return [np.ptp(found) / 160 if len(found) else 0 for found in rows]

    assert heights("parts", theme.BLUE) == pytest.approx([0.75, 0.25], abs=0.02)
    assert heights("parts", theme.RED) == pytest.approx([0, 0.5], abs=0.02)
    for paper, width in (("A4", 595), ("Letter", 612)):
        boxes = re.findall(rb"/MediaBox \[0 0 (\d+)", page.pdf(format=paper))
        assert len(boxes) in (2, 3) and set(map(int, boxes)) == {width}
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    flags = "--source", "accounting", "--cores", 100, "-o", report
    assert cli("report", report.parent / "logs", *flags).code == 0
    page.goto(report.as_uri())
    assert heights("use", "#cee3f5") == pytest.approx([0.75, 0.25], abs=0.03)  # blue, thinned


def test_the_button_gives_the_commands_file(viewer, serve, report):
    write(report.parent / "host.py", HOST)
    quiet = "--server.address 127.0.0.1 --server.headless true --browser.gatherUsageStats false"
    command = (sys.executable, "-m", "streamlit", "run", "host.py", *quiet.split())
    page = viewer().page
    page.goto(serve(command=command, port_flag="--server.port", cwd=report.parent))
    with page.expect_download() as saved:
        page.get_by_role("button", name="Report").click()
    assert saved.value.suggested_filename == "clusteruse-report-20240301-0000-20240302-0000.html"
    assert saved.value.path().read_bytes() == report.read_bytes()
