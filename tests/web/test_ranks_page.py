"""The Ranks page, in Chromium."""

import csv
import os
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from clusteruse.demo.ranks import Training, write_traces
from plots import theme
from tests.support.ranks import ascend, declare

pytestmark = pytest.mark.browser

NAME = "<img/src=x>*$$y$$"
PLUGIN = '''
import polars as pl
from clusteruse.recipes import Recipe

class Counting(Recipe):
    """Counts **kernels**."""
    def map(self, rank):
        return rank.events("compute").height
    def reduce(self, parts, run):
        return {"Counts": pl.DataFrame({"rank": list(parts), "=n": list(parts.values())})}
'''
MODEL = "Bokeh.documents.map((d) => d.get_model_by_name('{}')).findLast(Boolean)"


def drawn(view, source, column, values):
    data = f"{MODEL.format(source)}?.data"
    view.page.wait_for_function(
        f"(values) => window.Bokeh && String({data}?.{column}) == String(values)", arg=values
    )


def small_job(folder):
    """Steps of 100 ms. Rank 2 computes for 60 in step 8; everyone else for 40."""
    for rank in range(3):
        events = []
        for step, start in ((7, 0), (8, 200_000)):
            computed = start + (60_000 if (rank, step) == (2, 8) else 40_000)
            events += [
                ("step", step, start, start + 150_000),
                ("compute", NAME, start, computed),
                ("allreduce", "hcom_allReduce_", computed + 10_000, start + 100_000, "all"),
            ]
        ascend(folder, rank, *events)


def test_a_small_job_with_its_filters_and_a_plug_in(serve, viewer, tmp_path):
    small_job(tmp_path / "logs" / "small")
    plugin = declare(tmp_path / "site", "counting", PLUGIN, counting="counting:Counting")
    path = os.pathsep.join(filter(None, [str(plugin), os.environ.get("PYTHONPATH")]))
    url = serve(tmp_path / "logs", env=os.environ | {"PYTHONPATH": path})
    view = viewer()
    page = view.page
    page.goto(f"{url}/?detail=kernels")
    drawn(view, "split", "compute", [40, 40, 50])
    drawn(view, "split", "communication", [50, 50, 40])
    drawn(view, "heat", "percent", [0, 0, 0, 0, 0, 20])
    expect(view.figure("Step on device")).to_have_text("100.0 ms")
    expect(view.figure("Compute")).to_have_text("43.3%")
    expect(view.text("too few ranks to judge")).to_be_visible()
    expect(view.cell(NAME)).to_be_attached()

    page.get_by_label("Ranks", exact=True).fill("1-2")
    page.keyboard.press("Enter")
    drawn(view, "split", "rank", [1, 2])
    page.get_by_role("combobox", name="Step").click()
    page.get_by_role("option", name="8").click()
    drawn(view, "split", "compute", [40, 60])
    page.wait_for_url(lambda now: "ranks=1-2" in now and "step=8" in now)

    page.goto(f"{page.url.replace('kernels', 'recipes')}&recipe=counting")
    expect(view.text("Counts **kernels**.")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with open(download.value.path()) as file:
        assert list(csv.reader(file)) == [["rank", "'=n"], ["1", "1"], ["2", "1"]]
    with page.expect_download() as download:
        page.get_by_role("button", name="Download database").click()
    with closing(sqlite3.connect(download.value.path())) as database:
        assert database.execute("SELECT * FROM Counts").fetchall() == [(1, 1), (2, 1)]

    page.goto(f"{url}/?job=/etc&ranks=x&step=9")
    for said in ("a job that is not here", "is no rank or range", "There is no step 9"):
        expect(view.text(said)).to_be_visible()
    drawn(view, "split", "compute", [40, 40, 50])


def test_a_straggler_among_many_ranks_is_painted_and_named(serve, viewer, tmp_path):
    write_traces(tmp_path, Training(tp=4, pp=2, dp=32, steps=5, layers=1, slow_ranks={200: 1.3}))
    view = viewer()
    view.page.goto(serve(tmp_path))
    expect(view.text("Rank 200 holds up its stage")).to_be_visible(timeout=60_000)
    drawn(view, "split", "rank", list(range(256)))
    expect(view.page.locator(".bk-Figure")).to_have_count(2)
    bars, heat = view.page.locator(".bk-Figure").all()
    assert all(view.shows(bars, color) for color in (theme.BLUE, theme.ORANGE, theme.RED))
    heat.scroll_into_view_if_needed()
    box = view.page.evaluate(
        f"""() => {{ const view = Bokeh.index.get_one({MODEL.format("heat")}.document.roots()[0]);
            const outer = view.el.getBoundingClientRect();
            const {{x, y, width, height}} = view.frame.bbox;
            return {{x: outer.x + x, y: outer.y + y, width, height}}; }}"""
    )
    picture = view.picture(box)
    red = (picture[..., 0] - picture[..., 2] > 150).mean(axis=0) > 0.8
    # Ranks 200 and 201 share a column.
    assert 256 * red.nonzero()[0].mean() / len(red) == pytest.approx(201, abs=0.5)
    view.page.mouse.move(box["x"] + box["width"] * 201 / 256, box["y"] + 5, steps=3)
    expect(view.page.locator(".bk-Tooltip:visible")).to_contain_text("Rank 200, step 100")
    expect(view.cell("5 of 5")).to_be_attached()
