"""Job accounting, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from plots import theme
from tests.support.accounting import sacct, three_jobs
from tests.support.browser import CLUSTERUSE, serving
from tests.support.logs import steady, write

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("jobs page")]

ALLOCATION = 'account = "bio"\ncore_hours = 100\nfrom = 2024-03-01\nto = 2024-12-31'


@pytest.fixture(scope="module")
def url(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("accounting")
    write(folder / "clusteruse.toml", "[[allocations]]", ALLOCATION)
    log = three_jobs(folder / "jobs.txt")
    with serving([*CLUSTERUSE, "serve", log, "--no-cache"], cwd=folder) as running:
        yield running


def layers(page):
    """Each drawn layer's label, and what its bars add up to."""

    def total(column):
        return page.model("rows", f".data.{column}.reduce((a, b) => a + b)")

    labels = page.page.locator(".bk-Legend .bk-label:visible").all_inner_texts()
    return {
        label: round(total(f"top{n}") - total(f"bottom{n}"), 3) for n, label in enumerate(labels)
    }


def tab(page, label):
    page.page.get_by_role("tab", name=label).click()


def test_accounting_alone_makes_the_main_page(viewer, url):
    page = viewer().open(f"{url}/?period=all")
    assert page.titles() == ["Cores in use", "GPUs in use", "Jobs"]
    expect(page.text("For percentages, give --cores")).to_be_visible()
    expect(page.figure("Core-hours")).to_have_text("20")
    # Four hours in steps of ten seconds.
    assert page.values("cpu_used") == [4] * 360 + [12] * 360 + [2] * 720
    assert page.values("jobs_queued") == [0] * 180 + [1] * 540 + [0] * 720
    assert page.columns_with(0, theme.BLUE).mean() > 0.95
    page.drag(0, 0.55, 0.9)
    expect(page.figure("Mean cores in use")).to_have_text("2")
    expect(page.text("Jobs that ran in this window (1)")).to_be_visible()
    expect(page.cell("mesh")).to_be_attached()


def test_stacks_follow_choices_filters_zoom_and_links(viewer, url):
    page = viewer().open(f"{url}/?period=all")
    page.section("Jobs")
    page.wait_for("model('layer0')?.visible && model('rows').data.at.length == 48")
    assert layers(page) == {"ana": 12, "ben": 8}
    orange = page.columns_with(0, theme.ORANGE).nonzero()[0] / page.frame(0)["width"]
    assert (orange.min(), orange.max()) == pytest.approx((0.25, 0.5), abs=0.01)
    expect(page.hover(0, 0.26)).to_contain_text(
        re.compile(r"09:00 – 09:05.*ben\s*0.667\s*67%", re.S)
    )
    expect(page.cell("ana")).to_be_attached()

    page.choose("by", "Account")
    expect(page.page.locator(".bk-Legend").get_by_text("geo")).to_be_visible()
    page.page.get_by_role("combobox", name="Users").click()
    page.page.get_by_role("option", name="ana").click()
    page.page.keyboard.press("Escape")
    expect(page.figure("Jobs")).to_have_text("2")
    page.wait_for("model('rows').data.top0.reduce((a, b) => a + b) < 9")
    assert layers(page) == {"bio": 8, "geo": 4}
    page.drag(0, 0.6, 0.9)
    expect(page.page).to_have_url(re.compile("from=2024-03-01T10.*page=jobs&by=account&users=ana"))

    other = viewer().open(page.page.url)
    assert list(layers(other)) == ["geo"]
    other.section("Overview")
    expect(other.figure("Mean cores in use")).to_have_text("2")
    other.section("Jobs")
    expect(other.figure("Users")).to_have_text("1")
    expect(other.page).to_have_url(page.page.url)


def test_each_tab_gives_its_answer(viewer, url):
    page = viewer().open(f"{url}/?period=all&page=jobs&measure=gpus")
    assert layers(page) == {"ben": 2}
    expect(page.cell("57 min")).to_be_attached()  # the 95th percentile of 0 and 60
    tab(page, "Histograms")
    bars = "Bokeh.documents.map((d) => d.get_model_by_name('bars')?.data.count).filter(Boolean)"
    page.page.wait_for_function(f"{bars}.length == 3")
    assert [0, 2, 1, 0, 0, 0, 0, 0] in page.page.evaluate(bars)
    assert page.shows(page.page.locator(".st-key-graph_histograms"), theme.BLUE)
    tab(page, "Efficiency")
    expect(page.figure("CPU efficiency")).to_have_text("55.0%")
    expect(page.cell("TIMEOUT")).to_be_attached()
    tab(page, "Allocations")
    # 16 core-hours in four hours leave 84, which last 21 hours from noon.
    expect(page.cell("Runs out on 2024-03-02")).to_be_attached()
    tab(page, "Job table")
    page.page.get_by_label("Search jobs").fill("TRAIN")
    expect(page.text("1 job found")).to_be_visible()
    expect(page.page).to_have_url(re.compile("tab=list&search=TRAIN"))
    page.page.get_by_role("button", name="2", exact=True).press("Enter")
    expect(page.page.locator("pre").last).to_contain_text("2|ben|bio|gpu|FAILED|")


def test_both_kinds_are_compared_and_new_jobs_arrive(viewer, serve, tmp_path):
    three_jobs(tmp_path / "jobs.txt")
    write(tmp_path / "a.log", *steady("2024-03-01 08:00", 4, 60, "cpu_used=4, cpu_total=40"))
    page = viewer().open(f"{serve(tmp_path)}/?period=all")
    expect(page.text("Snapshots and accounting disagree by 60.0%")).to_be_visible()
    page.drag(0, 0.3, 0.45)
    expect(page.text("Jobs that ran in this window (2)")).to_be_visible()
    expect(page.cell("train")).to_be_attached()
    page.choose("source", "Accounting")
    expect(page.figure("Utilization")).to_have_text("30.0%")
    sacct(tmp_path / "more.txt", "JobID|Start|End|NCPUS", "9|@09:00|@10:00|8")
    expect(page.figure("Utilization")).to_have_text("50.0%")


def test_names_stay_text(viewer, serve, tmp_path):
    name = "<i>$$a,%2C$$</i>"
    sacct(
        tmp_path / "a",
        "JobID|User|Start|End|NCPUS",
        f"1|{name}|@10:00|@11:00|4",
        "2|b|@10:00|@11:00|1",
    )
    url = serve(tmp_path)
    page = viewer().open(f"{url}/?period=all&page=jobs")
    assert layers(page) == {name: 4, "b": 1}
    expect(page.figure("GPU-hours")).to_have_count(0)
    page.page.get_by_role("combobox", name="Users").click()
    page.page.get_by_role("option", name=name).click()
    expect(page.page).to_have_url(re.compile("users="))
    other = viewer().open(page.page.url)
    expect(other.figure("Core-hours")).to_have_text("4")
    expect(other.hover(0, 0.5)).to_contain_text(name)
    expect(viewer().open(f"{url}/?page=jobs&users=zed").figure("Jobs")).to_have_text("0")


def test_values_line_up_under_labels_of_any_length(viewer, url):
    page = viewer(1100).open(f"{url}/?period=all&page=jobs").page
    labels, values = (
        [each.bounding_box() for each in page.get_by_test_id(f"stMetric{part}").all()]
        for part in ("Label", "Value")
    )
    assert len({box["y"] for box in labels}) == 1 < len({box["height"] for box in labels})
    assert len({box["y"] for box in values}) == 1
