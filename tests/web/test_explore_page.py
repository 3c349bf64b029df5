"""The Explore page: its figures without a browser, and its charts and clicks in one."""

import json
import re
import shlex
import urllib.request
from urllib.parse import parse_qs, urlsplit

import openpyxl
import pytest
from playwright.sync_api import expect

from clusteruse.web.explore.question import READY
from plots import theme
from tests.support.browser import CLUSTERUSE, serving
from tests.support.explore import four_jobs, table
from tests.support.logs import query, write
from tests.support.pages import opened, rows, said, tiles

_PLAIN = "Bokeh.documents.findLast((d) => d.roots()[0]?.name == 'plain')"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return four_jobs(tmp_path_factory.mktemp("explored") / "my logs" / "jobs.sacct")


@pytest.fixture(scope="module")
def url(log):
    with serving([*CLUSTERUSE, "serve", log, "--no-cache"], cwd=log.parent) as running:
        yield running


@pytest.mark.slow
@pytest.mark.xdist_group("explore")
def test_one_question_gives_the_same_figures_everywhere(log, url):
    asked = {"metric": "core_hours,energy_kwh", "by": "qos,month", "where": "name!=a\\,b"}
    right = [("normal", "2024-01", 16, 2), ("normal", "2024-02", 20, 2)]
    page = opened(log, page="explore", **asked)
    assert [tuple(row.values()) for row in rows(page)] == right
    assert tiles(page) == {"Core-hours": "36", "Energy (kWh)": "4"}
    assert "Energy (kWh): rests on 50.0% of the runs" in said(page)

    command, python = (each.value for each in page.code)
    assert table(query(*shlex.split(command)[2:])) == right
    names = {}
    exec(python.replace("site.query", "answer = site.query"), names)
    assert names["answer"].frame.rows() == right
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{url}/api/query?{urllib.parse.urlencode(asked)}") as response:
        assert table(json.load(response)) == right


@pytest.mark.slow
def test_each_ready_question_has_an_answer(log):
    page = opened(log, page="explore")
    assert rows(page)[0] == {"account": "bio", "core_hours": 36, "jobs": 2, "users": 2}
    for title in READY:
        next(button for button in page.button if button.label == title).click().run()
        assert not page.exception and not page.error
        assert list(rows(page)[0])[len(READY[title].by) :] == READY[title].metrics


@pytest.mark.slow
@pytest.mark.parametrize("slip", [{"by": "usr"}, {"where": "ana"}, {"by": "user,qos,day,state"}])
def test_a_link_with_a_slip_shows_no_figure(log, slip):
    page = opened(log, page="explore", **slip)
    assert (len(page.error), tiles(page)) == (1, {})


@pytest.mark.slow
def test_clusters_together(tmp_path):
    for name in ("north", "south"):
        four_jobs(tmp_path / name / "jobs.sacct")
    entries = (f'[[clusters]]\nname = "{name}"\nlogs = "{name}"' for name in ("north", "south"))
    asked = {
        "config": write(tmp_path / "c.toml", *entries),
        "page": "explore",
        "metric": "core_hours",
    }
    assert tiles(opened(**asked)) == {"Core-hours": "40"}
    page = opened(**asked, clusters="all")
    assert tiles(page) == {"Core-hours": "80"}
    assert query(*shlex.split(page.code[-2].value)[2:])["total"] == {"core_hours": 80}
    assert [row["cluster"] for row in rows(opened(**asked, by="cluster"))] == ["north", "south"]
    narrowed = opened(**asked, where="cluster=south")
    assert sorted(row["id"] for row in rows(narrowed)) == ["1", "2", "3"]


def in_a_browser(test):
    return pytest.mark.browser(pytest.mark.xdist_group("explore")(test))


def marks(dashboard, count):
    """Wait for bars or cells, and give each one's label, words and place on the screen."""
    source = f"window.Bokeh && {_PLAIN}?.get_model_by_name('marks')"
    drawn = f"Bokeh.index.find_one({_PLAIN}.roots()[0])?.has_finished()"
    dashboard.page.wait_for_function(f"({source})?.data.label.length == {count} && {drawn}")
    dashboard.page.locator(".bk-Figure").last.scroll_into_view_if_needed()
    return dashboard.page.evaluate(
        f"""() => {{ const {{ data }} = {source}, view = Bokeh.index.get_one({_PLAIN}.roots()[0]);
            const box = view.el.getBoundingClientRect(), isBar = view.model.x_range.start == 0;
            return Object.fromEntries(data.label.map((label, i) => [label, {{ text: data.text[i],
                x: box.x + view.frame.x_scale.compute(
                    isBar ? data.value[i] / 2 : data.column[i] - 0.3),
                y: box.y + view.frame.y_scale.compute(data.row[i]) }}])); }}"""
    )


def colour_at(dashboard, mark):
    pixel = dashboard.picture({"x": mark["x"], "y": mark["y"], "width": 1, "height": 1})
    return "#" + bytes(pixel[0, 0].tolist()).hex()


def asked_in(dashboard):
    return parse_qs(urlsplit(dashboard.page.url).query)


def click_first_row(dashboard):
    dashboard.page.locator("tbody td").first.click()


@in_a_browser
def test_clicks_lead_from_an_account_to_a_line_of_the_log_and_the_link_reloads(viewer, url):
    dashboard = viewer()
    page = dashboard.page
    page.goto(f"{url}/?page=explore&period=all")
    bars = marks(dashboard, 2)
    assert {label: bar["text"] for label, bar in bars.items()} == {"bio": "36", "geo": "4"}
    assert colour_at(dashboard, bars["bio"]) == theme.BLUE
    page.mouse.click(bars["bio"]["x"], bars["bio"]["y"])
    expect(dashboard.figure("Core-hours")).to_have_text("36")
    expect(dashboard.cell("ben")).to_be_attached()
    click_first_row(dashboard)
    expect(dashboard.figure("Core-hours")).to_have_text("32")
    expect(dashboard.cell("fold")).to_be_attached()
    page.wait_for_url(re.compile("user%3Dana"))
    assert asked_in(dashboard)["where"] == ["account=bio", "user=ana"]
    click_first_row(dashboard)
    expect(dashboard.text("billing=16,cpu=8")).to_be_visible()
    page.wait_for_url(re.compile("page=job&"))

    page.go_back()
    expect(dashboard.cell("fold")).to_be_attached()
    page.go_back()
    expect(dashboard.figure("Core-hours")).to_have_text("36")
    page.reload()
    assert list(marks(dashboard, 2)) == ["ana", "ben"]
    with page.expect_download() as download:
        page.get_by_role("button", name="Download Excel").click()
    with open(download.value.path(), "rb") as file:
        assert list(openpyxl.load_workbook(file)["Answer"].values)[1] == ("ana", 32, 1, 1)


@in_a_browser
def test_a_heat_map(viewer, url):
    dashboard = viewer()
    dashboard.page.goto(f"{url}/?page=explore&period=all&metric=core_hours&by=user,account")
    cells = marks(dashboard, 3)
    assert {label: cell["text"] for label, cell in cells.items()} == {
        "ana · bio": "32",
        "ana · geo": "4",
        "ben · bio": "4",
    }
    deep, pale, same = (colour_at(dashboard, cells[label]) for label in sorted(cells))
    assert deep < pale == same != "#ffffff"
    dashboard.page.mouse.click(cells["ana · geo"]["x"], cells["ana · geo"]["y"])
    expect(dashboard.cell("mesh")).to_be_attached()
    assert asked_in(dashboard)["where"] == ["user=ana", "account=geo"]


@in_a_browser
def test_a_stack_zooms_and_a_click_narrows_to_a_bars_layer(viewer, url):
    dashboard = viewer().open(f"{url}/?page=explore&period=all&metric=core_hours&by=time,queue")
    assert dashboard.titles() == ["Core-hours by hour and queue"]
    assert list(dashboard.model("rows", ".data.top1.join()").split(",")) == list("888862")
    assert dashboard.columns_with(0, theme.BLUE).mean() > 0.8
    dashboard.drag(0, 0.5, 0.999)
    dashboard.wait_for_rows("== 3")
    # The GPU job is from 2 to 6 core-hours up in the middle bar, on an axis that ends at 8.4.
    dashboard.page.mouse.click(*dashboard.point(0, 0.5, 0.5))
    expect(dashboard.figure("Core-hours")).to_have_text("4")
    dashboard.page.wait_for_url(re.compile("where="))
    asked = asked_in(dashboard)
    assert (asked["where"], asked["from"], asked["to"]) == (
        ["queue=gpu"],
        ["2024-02-01T02:00"],
        ["2024-02-01T03:00"],
    )


@in_a_browser
def test_lines_for_a_figure_that_does_not_add_up(viewer, url):
    dashboard = viewer().open(f"{url}/?page=explore&period=all&metric=wait_mean_s&by=day,user")
    assert dashboard.titles() == ["Mean wait by day and user, in minutes"]
    assert (dashboard.values("line0"), dashboard.values("line1")) == ([60, 0], [None, 180])
    assert dashboard.columns_with(0, theme.BLUE).mean() > 0.4
    expect(dashboard.hover(0, 0.7)).to_contain_text("180 minutes")


@in_a_browser
def test_a_question_can_be_built_with_the_keyboard(viewer, url):
    dashboard = viewer()
    page = dashboard.page
    page.goto(f"{url}/?page=explore&period=all&metric=jobs&by=user")

    def choose(label, typed):
        page.get_by_role("combobox", name=label).focus()
        page.keyboard.type(typed)
        page.get_by_role("option").filter(has_text=typed).first.wait_for()
        page.keyboard.press("Enter")
        page.keyboard.press("Tab")

    choose("Figures", "Billing hours")
    expect(dashboard.figure("Billing hours")).to_have_text("108")
    choose("Only where", "QOS is not")
    choose("QOS is not", "high")
    expect(dashboard.figure("Billing hours")).to_have_text("68")
    # Passing through the table picks no row.
    page.get_by_role("combobox", name="Chart of").focus()
    download = page.get_by_role("button", name="Download CSV")
    for _ in range(30):
        if download.evaluate("(button) => button === document.activeElement"):
            break
        page.keyboard.press("Tab")
    expect(download).to_be_focused()
    page.reload()
    expect(dashboard.figure("Billing hours")).to_have_text("68")
    assert asked_in(dashboard)["where"] == ["qos!=high"]
