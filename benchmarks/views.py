"""One view of the page: computed, and then drawn in Chromium."""

import statistics
import time
from datetime import timedelta
from itertools import product

from benchmarks import viewers
from benchmarks.commands import CLUSTERUSE
from clusteruse.query import Query
from clusteruse.questions.usage import ask_timeline
from clusteruse.render.charts import chart_view
from clusteruse.settings import load_settings
from clusteruse.site import Site
from clusteruse.timeline.resample import resample, step_for
from clusteruse.web.charts import charted_keys, other_keys, panels_for
from clusteruse.web.usage import HEADLINE
from clusteruse.windows import PERIODS, Window, period_window, window_before
from plots.packing import pack
from tests.support.browser import Dashboard, chromium, serving

PAGES = ("usage", "capacity")
# Milliseconds from the mouse button's release to the frame after the one that paints new rows.
_STOPWATCH = """() => {
    const rows = Bokeh.documents.at(-1).get_model_by_name("rows");
    addEventListener("pointerup", () => (window.released = performance.now()), true);
    rows.properties.data.change.connect(() => requestAnimationFrame(() =>
        requestAnimationFrame(() => (window.took = performance.now() - window.released))));
}"""


def computed(folder, rounds):
    """Seconds for the slowest of the periods and of six zooms, with node counts shown."""
    dataset = Site(load_settings([folder])).refresh()
    series = dataset.timeline(dataset.choose())
    keys = charted_keys(panels_for(series, True, []))
    windows = [period_window(series, period) for period in PERIODS]
    windows += [
        Window(series.end - timedelta(d), series.end) for d in (0.1, 12, 145, 583, 1600, 3100)
    ]

    tiles = tuple(key for key in HEADLINE if key != "cpu_used")

    def once(window):
        started = time.perf_counter()
        for each in (window, window_before(window, series.clock)):
            ask_timeline(series, Query(window=each, metrics=tiles))
        drawn = resample(series, window, step_for(series, window), keys)
        pack(chart_view(series, window, drawn, keys))
        return time.perf_counter() - started

    slowest = max(statistics.median(once(window) for _ in range(rounds)) for window in windows)
    return slowest, other_keys(series)


def _slowest_gesture(dashboard, url, rounds):
    page, times = dashboard.open(url).page, {}
    page.evaluate(_STOPWATCH)
    labels = ("1 Week", "1 Month", "1 Year", "1 Day", "All")
    gestures = [(dashboard.period, label) for label in labels]
    gestures += [
        (dashboard.drag, *drag) for drag in ((-1, 0.5, 0.6), (0, 0.4, 0.5), (0, 0.2, 0.25))
    ]
    for _ in range(rounds):
        for gesture, *arguments in gestures:
            page.evaluate("window.took = null")
            gesture(*arguments)
            took = page.wait_for_function("window.took").json_value()
            times.setdefault(tuple(arguments), []).append(took / 1000)
            page.wait_for_timeout(400)
    return max(map(statistics.median, times.values()))


def served(folder, rounds):
    """For each page, seconds until all of it has come from the server, at its slowest period."""
    times = {page: {period: [] for period in PERIODS} for page in PAGES}
    with serving([CLUSTERUSE, "serve", folder]) as url:
        for _, period, page in product(range(rounds + 1), PERIODS, PAGES):
            times[page][period].append(viewers.timed(url, f"page={page}&period={period}"))
    return {page: max(statistics.median(t[1:]) for t in times[page].values()) for page in PAGES}


def drawn(folder, extra_keys, rounds):
    """Each page's seconds for its slowest gesture, and bytes for the largest view."""
    with serving([CLUSTERUSE, "serve", folder]) as url, chromium() as browser:
        page, received = browser.new_page(viewport={"width": 1600, "height": 1200}), []
        page.on("websocket", lambda ws: ws.on("framereceived", lambda f: received.append(len(f))))
        dashboard = Dashboard(page)
        slowest = {p: _slowest_gesture(dashboard, f"{url}/?page={p}", rounds) for p in PAGES}
        sizes = []
        # Each of these ranges is close to the most points that a view has.
        for view in ("period=all", "from=2025-05-12", "from=2024-03-01", "from=2025-09-21T15:00"):
            received.clear()
            dashboard.open(f"{url}/?{view}&nodes=1&keys={','.join(extra_keys)}")
            page.wait_for_timeout(500)
            sizes.append(sum(received))
    if dashboard.complaints:
        raise SystemExit(f"the page complained: {dashboard.complaints}")
    return slowest, max(sizes)
