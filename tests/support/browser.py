"""A real server and a real Chromium, both on loopback."""

import io
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import stop

CLUSTERUSE = [sys.executable, "-m", "clusteruse"]
_DOCUMENT = "window.Bokeh?.documents.findLast((d) => d.roots()[0]?.name != 'plain')"
_FEATURES_OFF = (
    # The address bar's pop-ups are web pages, and cost each window over a second of CPU.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "InitialWebUI", "WebUIReloadButton"),
    "PreloadTopChromeWebUI",
    # From Playwright's own list, which this one replaces.
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "PaintHolding"),
    *("AimEnabled", "HttpsUpgrades", "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying"),
    *("OptimizationHints", "PreconnectToSearch"),
)

expect.set_options(timeout=20_000)


def find_chromium():
    # The first is Chromium without its windows, which is lighter.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium():
    quiet = ["--disable-background-networking", "--disable-component-update"]
    quiet.append(f"--disable-features={','.join(_FEATURES_OFF)}")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=quiet)
        yield browser
        browser.close()


class Server(str):
    """Its URL."""

    pid: int


@contextmanager
def serving(command, *, port_flag="--port", port=0, **popen):
    with socket.create_server(("127.0.0.1", port)) as probe:
        port = probe.getsockname()[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [*map(str, command), port_flag, str(port)], stdout=log, stderr=log, **popen
        )
        server = Server(f"http://127.0.0.1:{port}")
        server.pid = process.pid
        try:
            for _ in range(600):
                try:
                    direct.open(f"{server}/_stcore/health", timeout=5).close()
                    break
                except OSError:
                    if process.poll() is not None:
                        log.seek(0)
                        raise AssertionError(f"the server stopped: {log.read()}") from None
                    time.sleep(0.1)
            yield server
        finally:
            stop(process)
        log.seek(0)
        printed = log.read()
    assert "Traceback" not in printed, printed


class Dashboard:
    """The page, as a viewer meets it. `complaints` gathers console errors and outside requests."""

    def __init__(self, page):
        self.page, self.complaints = page, []
        page.on("pageerror", lambda error: self.complaints.append(error.stack))
        page.on("console", self._console)
        page.on("request", self._request)

    def _console(self, message):
        if message.type in ("error", "warning"):
            self.complaints.append(message.text)

    def _request(self, request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:")):
            self.complaints.append(f"request to {request.url}")

    def open(self, url):
        self.page.goto(url)
        return self.wait_for_rows("> 0")

    def open_board(self, url):
        """The GPU board, which is no chart."""
        self.page.goto(url)
        self.page.locator(".board .server").first.wait_for(timeout=60_000)
        return self

    def wait_for_rows(self, condition):
        """Until the number of rows in the charts meets a condition, and they are painted."""
        return self.wait_for(f"model('rows').data.at.length {condition}")

    def wait_for(self, condition):
        self.page.wait_for_function(
            f"""() => {{ const model = (name) => {_DOCUMENT}.get_model_by_name(name);
                return {_DOCUMENT}?.roots()[0]?.timeline && ({condition}); }}""",
            timeout=40_000,
        )
        self.page.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
        return self

    def model(self, name, expression):
        return self.page.evaluate(f"{_DOCUMENT}.get_model_by_name('{name}'){expression}")

    def values(self, key):
        """What a series' line is drawn from, with None in gaps."""
        return self.page.evaluate(
            f"""() => {{ const line = {_DOCUMENT}.get_model_by_name('{key}');
                return [...line.data_source.data[line.glyph.y.field]]
                    .map((value) => isNaN(value) ? null : value); }}"""
        )

    def titles(self):
        return self.page.evaluate(f"{_DOCUMENT}.roots()[0].children.map((c) => c.title?.text)")[:-1]

    def frame(self, index):
        """Where a figure's data area is on the screen. The navigator is -1."""
        self.page.locator(".bk-Figure").nth(index).scroll_into_view_if_needed()
        return self.page.evaluate(
            f"""() => {{ const figure = {_DOCUMENT}.roots()[0].children.at({index});
                const view = Bokeh.index.get_one(figure), box = view.el.getBoundingClientRect();
                const {{x, y, width, height}} = view.frame.bbox;
                return {{x: box.x + x, y: box.y + y, width, height}}; }}"""
        )

    def point(self, index, across, down=0.5):
        box = self.frame(index)
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def drag(self, index, start, end):
        """Between two shares of a figure's width."""
        # Until the page is whole, what arrives above a chart can still move it.
        self.page.locator('[data-test-script-state="notRunning"]').wait_for(state="attached")
        source, target = self.point(index, start), self.point(index, end)
        self.page.mouse.move(*source)
        self.page.mouse.down()
        self.page.mouse.move(*target, steps=4)
        self.page.mouse.up()

    def hover(self, index, across):
        self.page.mouse.move(*self.point(index, across), steps=3)
        return self.page.locator(".bk-Tooltip:visible")

    def pixels(self, index):
        """A screenshot of a figure's data area: what was really painted."""
        return self.picture(self.frame(index))

    def picture(self, box):
        picture = Image.open(io.BytesIO(self.page.screenshot(clip=box)))
        return np.asarray(picture.convert("RGB")).astype(int)

    def columns_with(self, index, color):
        """For each column of pixels, whether it shows this colour."""
        wanted = list(bytes.fromhex(color[1:]))
        return (abs(self.pixels(index) - wanted).sum(axis=2) < 110).any(axis=0)

    def shows(self, element, color):
        picture = Image.open(io.BytesIO(element.screenshot())).convert("RGB")
        return tuple(bytes.fromhex(color[1:])) in {rgb for _, rgb in picture.getcolors(1 << 24)}

    def choose(self, control, label):
        """While Streamlit replaces a control, it keeps a hidden copy of the old one."""
        choices = self.page.locator(f".st-key-graph_{control}").get_by_text(label, exact=True)
        choices.filter(visible=True).click()

    def period(self, label):
        self.choose("period", label)

    def end(self, name):
        """The field From or To."""
        return self.page.get_by_role("textbox", name=name, exact=True)

    def section(self, label):
        self.choose("section", label)

    def figure(self, label):
        named = self.page.get_by_test_id("stMetricLabel").filter(
            has_text=re.compile(f"{label}$", re.I)
        )
        tile = self.page.get_by_test_id("stMetric").filter(has=named)
        return tile.get_by_test_id("stMetricValue")

    def cell(self, text):
        return self.page.locator("td").filter(has_text=text).first

    def text(self, text):
        return self.page.get_by_text(text)
