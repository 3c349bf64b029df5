"""The charts in Firefox, which Playwright drives only in a build of its own."""

import io
import os
import shutil
from datetime import datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from PIL import Image

from plots import theme
from tests.support.browser import CLUSTERUSE, serving
from tests.support.logs import steady, write
from tests.support.needs import need

pytestmark = pytest.mark.browser

FIREFOX = os.environ.get("FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")
# The rows in the first chart, and where its data area is on the screen.
CHART = """
const document = window.Bokeh?.documents.findLast((d) => d.roots()[0]?.timeline);
const view = document && Bokeh.index.find_one(document.roots()[0].children[0]);
if (!view) return null;
const box = view.el.getBoundingClientRect(), { x, y, width, height } = view.frame.bbox;
const rows = document.get_model_by_name("rows").data.at.length;
return { rows, x: box.x + x, y: box.y + y, width, height };
"""


@pytest.fixture
def firefox(tmp_path):
    need(FIREFOX, "Firefox on PATH, or named in FIREFOX")
    from marionette_driver.marionette import Marionette

    # Marionette's own profile turns off updates and statistics. Without names, nothing else
    # can leave loopback either.
    prefs = {"network.dns.disabled": True, "network.proxy.type": 0}
    log = str(tmp_path / "firefox.log")
    driver = Marionette(
        app="fxdesktop", bin=FIREFOX, port=0, headless=True, prefs=prefs, gecko_log=log
    )
    try:
        driver.start_session()
        driver.set_window_rect(width=1400, height=1200)
        yield driver
    finally:
        driver.cleanup()


def chart_of(firefox):
    return firefox.execute_script(CHART, sandbox=None)


def painted(firefox, across):
    """The percentage at which the line is drawn, at each of these shares of the chart's width."""
    chart = chart_of(firefox)
    picture = Image.open(io.BytesIO(firefox.screenshot(format="binary", full=False)))
    top, bottom = round(chart["y"]), round(chart["y"] + chart["height"])
    pixels = np.asarray(picture.convert("RGB")).astype(int)[top:bottom]
    is_line = abs(pixels - list(bytes.fromhex(theme.BLUE[1:]))).sum(axis=2) < 110
    columns = (is_line[:, round(chart["x"] + share * chart["width"])] for share in across)
    return [100 - 100 * c.nonzero()[0].mean() / len(c) if c.any() else None for c in columns]


def test_a_chart_draws_and_zooms(firefox, tmp_path):
    from marionette_driver import Wait

    def until(rows, levels):
        wanted = pytest.approx(list(levels.values()), abs=5)  # the axis has a margin
        Wait(firefox, 60).until(
            lambda _: (
                (chart := chart_of(firefox))
                and chart["rows"] in rows
                and painted(firefox, levels) == wanted
            ),
            message=f"no chart with {rows} rows and a line at {levels}",
        )

    # A week of hours: half of it at 20 %, and then half at 80 %.
    low = steady("2024-03-01 00:00", 84, 60, "cpu_used=20, cpu_total=100")
    high = steady("2024-03-04 12:00", 84, 60, "cpu_used=80, cpu_total=100")
    with serving([*CLUSTERUSE, "serve", write(tmp_path / "a.log", *low, *high)]) as url:
        firefox.navigate(f"{url}/?period=1w")
        until([168], {0.1: 20, 0.4: 20, 0.6: 80, 0.9: 80})

        chart = chart_of(firefox)
        start, end = (round(chart["x"] + share * chart["width"]) for share in (0.45, 0.7))
        y = round(chart["y"] + chart["height"] / 2)
        mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(start, y).pointer_down().pointer_move(end, y, duration=200)
        mouse.pointer_up().pointer_move(1, 1).perform()

        # A quarter of the hours, with the rise a fifth of the way across.
        until(range(40, 47), {0.1: 20, 0.3: 80, 0.4: 80, 0.9: 80})
        Wait(firefox, 20).until(lambda _: "from=" in firefox.get_url())
        query = parse_qs(urlsplit(firefox.get_url()).query)
    ends = [datetime.fromisoformat(query[name][0]) for name in ("from", "to")]
    hours = [(time - datetime(2024, 2, 29, 23)) / timedelta(hours=1) for time in ends]
    assert hours == pytest.approx([0.45 * 168, 0.7 * 168], abs=1.5)
