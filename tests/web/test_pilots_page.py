import re

import pytest
from playwright.sync_api import expect

from clusteruse.demo.pilots import Pilot, Task, write_session
from plots import theme
from tests.support.pilots import SESSION, T0, dump, session_files, write

pytestmark = pytest.mark.browser
MANY, BARE = (f"rp.session.login.bob.019676.000{n}" for n in (1, 2))


def drawn(board, column):
    return board.model("rows", f".data.{column}.join()").split(",")


def value_at(board, seconds, column):
    row = sum(float(right) <= seconds * 1000 for right in drawn(board, "right"))
    return float(drawn(board, column)[row])


def test_a_session_from_its_figures_down_to_one_task(tmp_path, serve, viewer):
    write(tmp_path / SESSION, session_files() | {"z.prof": "cut\n"})
    write_session(tmp_path, MANY, T0, [Pilot(100, 0, 0, [Task(1, 0, 10)] * 3000)])
    write(tmp_path, {f"{BARE}.json": dump()})
    url = serve(tmp_path)
    board = viewer().open(f"{url}/?session={SESSION}")
    page = board.page
    expect(board.figure("Core utilization")).to_have_text("40.0%")
    expect(board.figure("GPU utilization")).to_have_text("30.0%")
    expect(board.text("Most of the unused core time (56.7%) went to the tail")).to_be_visible()
    expect(board.text("could not be used (1)")).to_be_visible()
    expect(board.cell(MANY)).to_be_attached()
    assert board.titles() == ["Cores", "GPUs"]
    busy_and_held = [[value_at(board, s, f"mean{n}") for n in (0, 1)] for s in (30, 57, 105)]
    assert busy_and_held == [[4, 4], [3, 6], [0, 4]]
    assert board.columns_with(0, theme.BLUE).mean() > 0.5

    board.drag(0, 0.2, 0.22)
    board.wait_for("model('rows').data.right[0] - model('rows').data.left[0] < 10")
    expect(page).to_have_url(re.compile(r"zoom=2\d\.?\d*(,|%2C)2\d"))
    expect(board.hover(0, 0.5)).to_contain_text(re.compile(r"2\d\.\d{3} s – 2\d\.\d{3} s"))
    page.get_by_role("button", name="Reset zoom").click()
    board.wait_for("model('window').end == 110000")

    page.get_by_role("tab", name="States").click()
    board.wait_for("model('rows').data.top0?.length")
    # Two execute and one waits; the fourth is on its way to a pilot that is still queued.
    assert [value_at(board, 30, f"top{n}") for n in range(4)] == [2, 2, 3, 4]

    page.get_by_role("tab", name="Tasks").click()
    board.wait_for_rows("== 4")
    assert drawn(board, "bottom2") == ["20000", "20000", "55000", "NaN"]
    assert drawn(board, "top3") == ["NaN", "NaN", "NaN", "80000"]  # the one that failed
    page.mouse.move(*board.point(0, 0.3, 0.1), steps=3)
    expect(page.locator(".bk-Tooltip:visible")).to_contain_text("2 cores, 1 GPU, DONE")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download tasks").click()
    assert "task.000002,pilot.0000,FAILED,4,2" in download.value.path().read_text()

    page.locator(".st-key-graph_pilot").get_by_role("combobox").click()
    page.get_by_role("option", name="pilot.0001").click()
    board.wait_for_rows("== 1")
    page.get_by_role("tab", name="Durations").click()
    expect(board.cell("AGENT_EXECUTING")).to_be_attached()

    board.open(f"{url}/?session={MANY}&inside=tasks").wait_for_rows("== 200")
    expect(board.text("in rows of 15")).to_be_visible()
    board.drag(0, 0.6, 0.61)
    expect(board.text("executing in this window")).to_be_visible()
    board.wait_for("model('rows').data.right[0] == 1")

    page.goto(f"{url}/?session={BARE}")
    expect(board.text("no times are known")).to_be_visible()
    expect(board.figure("Core utilization")).to_have_text("not recorded")
