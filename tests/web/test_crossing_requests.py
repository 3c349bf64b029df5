"""Every request carries all the widgets' values, and so does the tick that looks for new lines.

On a slow browser or network they cross. These tests hold messages back to force each order.
"""

import re
import time

import pytest
from playwright.sync_api import expect
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from tests.support.browser import CLUSTERUSE, serving
from tests.support.logs import steady, write

pytestmark = pytest.mark.browser


class Wire:
    """The page's WebSocket. While `requests` or `answers` is a list, they gather in it.

    A tick reaches the server only when a test passes it on.
    """

    def __init__(self, page):
        self.page, self.requests, self.answers, self.runs = page, None, None, 0
        page.route_web_socket(re.compile("_stcore/stream"), self._connect)

    def _connect(self, browser):
        self.browser, self.server = browser, browser.connect_to_server()
        self.browser.on_message(self._request)
        self.server.on_message(self._answer)

    def _request(self, frame):
        if self.requests is not None:
            self.requests.append(frame)
        elif not BackMsg.FromString(frame).rerun_script.is_auto_rerun:
            self.server.send(frame)

    def _answer(self, frame):
        message = ForwardMsg.FromString(frame)
        if message.HasField("script_finished"):
            self.runs += message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN
        (self.browser.send if self.answers is None else self.answers.append)(frame)

    def until(self, condition):
        deadline = time.monotonic() + 40
        while not condition():
            assert time.monotonic() < deadline
            self.page.wait_for_timeout(20)  # Playwright passes frames on only while it is called

    def take(self, *, tick):
        """The next request of this kind. Earlier ones are dropped."""

        def found():
            while self.requests:
                request = BackMsg.FromString(self.requests[0])
                if request.HasField("rerun_script") and request.rerun_script.is_auto_rerun == tick:
                    return True
                del self.requests[0]
            return False

        self.until(found)
        return self.requests.pop(0)

    def run(self, request):
        before = self.runs
        self.server.send(request)
        self.until(lambda: self.runs > before)

    def release(self):
        for frame in self.answers:
            self.browser.send(frame)
        self.requests = self.answers = None


@pytest.fixture(scope="module")
def url(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crossing")
    pairs = "cpu_used=50, cpu_total=100, nodes_running=3"
    log = write(folder / "a.log", *steady("2024-03-01 00:00", 10 * 24, 60, pairs))
    with serving([*CLUSTERUSE, "serve", log, "--no-cache"], cwd=folder) as running:
        yield running


@pytest.fixture
def held(viewer, url):
    page = viewer()
    wire = Wire(page.page)
    page.open(url)
    wire.until(lambda: wire.runs)
    wire.requests, wire.answers = [], []
    return page, wire


def type_a_start(page):
    page.end("From").fill("2024-03-05 23:00")
    page.page.keyboard.press("Enter")


def zoom(page):
    page.drag(0, 0.3, 0.6)


@pytest.mark.parametrize("arrives", [True, False], ids=["twice", "alone"])
def test_a_typed_time_that_a_tick_brings_first(held, arrives):
    page, wire = held
    type_a_start(page)
    request = wire.take(tick=False)
    wire.run(wire.take(tick=True))
    if arrives:
        wire.run(request)
    wire.release()
    expect(page.page).to_have_url(re.compile("from=2024-03-05T23"))
    page.wait_for_rows("> 100")


@pytest.mark.parametrize("choose", [type_a_start, zoom])
def test_a_range_outlasts_a_click_made_before_the_answer(held, choose):
    page, wire = held
    choose(page)
    wire.run(wire.take(tick=False))
    page.text("Show node counts").click()
    wire.run(wire.take(tick=False))
    wire.release()
    expect(page.page).to_have_url(re.compile("from=.*nodes=1"))
    expect(page.page.get_by_role("radio", name="Custom")).to_be_checked()
    page.period("1 Day")
    expect(page.page).to_have_url(re.compile(r"/\?nodes=1$"))
    page.wait_for_rows("== 24")
    expect(page.end("From")).to_have_value("2024-03-09 23:00")
