"""From a dip in Usage to a node to a job, and the other ways to those pages."""

import json
import re

import pytest
from playwright.sync_api import expect

from plots import theme
from tests.support.accounting import sacct
from tests.support.logs import steady, write
from tests.support.pages import edit, opened, rows, said, table, tiles

REASON = "<i>$$x$$</i> *breaker*"


@pytest.fixture
def logs(tmp_path):
    """300 nodes are busy for a day, but for the hours from 10 to 14, when a third are down."""
    sacct(
        tmp_path / "jobs.txt",
        "JobID|User|State|Start|End|NCPUS|NodeList|JobName",
        "1|ana|COMPLETED|@00:00|@23:00|200|n[001-100,201-300]|steady",
        "2|ben|NODE_FAIL|@00:00|@10:00|100|n[101-200]|killed",
        "2|ben|COMPLETED|@14:00|@23:00|100|n[101-200]|killed",
    )
    spans = (("00:00", 60, 300), ("10:00", 24, 200), ("14:00", 54, 300))
    for start, samples, used in spans:
        pairs = f"cpu_used={used}, cpu_total=300"
        write(tmp_path / f"{start[:2]}.log", *steady(f"2024-03-01 {start}", samples, 10, pairs))
    changes = (("down", 10, {"reason": REASON}), ("up", 14, {}))
    lines = [{"why": "nodes-listed", "time": "2024-03-01T00:00:00Z", "down": 0}] + [
        {"why": f"node-{kind}", "time": f"2024-03-01T{hour}:00:00Z", "node": f"n{n}", **more}
        for kind, hour, more in changes
        for n in range(101, 201)
    ]
    write(tmp_path / "why.jsonl", *map(json.dumps, lines))
    return tmp_path


@pytest.mark.browser
def test_from_a_dip_in_usage_to_a_node_to_a_job(viewer, serve, logs):
    page = viewer().open(f"{serve(logs)}/?period=all")
    page.drag(0, 8 / 23, 16 / 23)
    expect(page.page).to_have_url(re.compile("from=2024-03-01T0[78]"))
    page.section("Capacity")
    page.choose("page", "Nodes")
    expect(page.text("Each row is 2 nodes")).to_be_visible()
    page.wait_for_rows("== 150")
    red = (abs(page.pixels(0) - list(bytes.fromhex(theme.RED[1:]))).sum(axis=2) < 60).nonzero()
    box = page.frame(0)
    edges = [
        each(red[n]) / box[size]
        for n, size in enumerate(("height", "width"))
        for each in (min, max)
    ]
    assert edges == pytest.approx([1 / 3, 2 / 3, 1 / 4, 3 / 4], abs=0.03)
    expect(page.hover(0, 0.5)).to_contain_text(f"{REASON} (and 1 more)")

    page.page.mouse.click(*page.point(0, 0.5, 60.5 / 150))
    expect(page.page.get_by_role("heading", name="2 nodes, n121 to n122")).to_be_visible()
    page.wait_for_rows("== 2")
    page.page.mouse.click(*page.point(0, 0.5, 0.75))
    expect(page.page.get_by_role("heading", name="Node n122")).to_be_visible()
    expect(page.figure("Hours down")).to_have_text("4")
    expect(page.page.locator('[data-test-script-state="notRunning"]')).to_be_attached()
    page.cell("NODE_FAIL").click()
    expect(page.page).to_have_url(re.compile("page=job&run=2024-03-01T00.*&job=2"))
    ticket = page.page.locator(".st-key-graph_ticket")
    expect(ticket).to_contain_text(f'while it was there. The reason given was "{REASON}".')
    page.page.go_back()
    expect(page.page.get_by_role("heading", name="Node n122")).to_be_visible()


@pytest.mark.slow
def test_find_a_job_leads_to_a_node_and_to_a_job(logs):
    page = opened(logs, page="jobs", search="N150")
    assert [row["id"] for row in rows(page, "Jobs")] == ["2", "2"]
    page.button("graph_node").click().run()
    assert (page.query_params["node"], tiles(page)["Failed jobs"]) == ("n150", "1")
    assert [(row["seconds"], row["reason"]) for row in rows(page, "Outages")] == [("4.0 h", REASON)]

    jobs = table(page, "Jobs")
    edit(page, jobs, picked=jobs["rows"][0]["id"])
    assert "completed after 9 h" in page.code[0].value
    parts = table(page, "Parts")
    edit(page, parts, picked=parts["rows"][0]["id"])
    assert "the failure of a node after 10 h" in page.code[0].value

    switch = next(each for each in page.segmented_control if each.label == "Page")
    switch.set_value("jobs").run()
    assert "job" not in page.query_params
    assert [each for each in page.segmented_control if each.label == "Page"] == []


@pytest.mark.slow
def test_old_and_wrong_links(logs):
    page = opened(logs, page="capacity", panel="nodes", node="*gone*")
    assert (page.query_params["page"], tiles(page)["Nodes"]) == ("nodes", "300")
    assert "The logs have no node '*gone*'" in said(page)
    assert "No job '77' is on record" in said(opened(logs, page="job", job="77"))
