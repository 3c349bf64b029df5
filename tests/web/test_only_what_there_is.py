"""What a site does not have is not shown: on pages, in terminals and in the report."""

import pytest

from clusteruse.query import Query
from clusteruse.render.report import render_report
from clusteruse.web.charts import charted_keys, other_keys, panels_for
from tests.support.accounting import sacct, three_jobs
from tests.support.gpu_lines import polls
from tests.support.logs import cli, jobs, load, series, steady, write
from tests.support.pages import opened, said, table, tiles

pytestmark = pytest.mark.slow


@pytest.fixture(params=["never recorded", "always 0"])
def bare(request, tmp_path):
    """Users, cores and nodes, and nothing else."""
    if request.param == "always 0":
        rows = ("1|ana|@10:00|@11:00|billing=4,cpu=4,node=1", "2|ben|@10:00|@12:00|cpu=1,node=1")
        return sacct(tmp_path / "a", "JobID|User|Start|End|AllocTRES", *rows)
    rows = ("1|ana|@10:00|@11:00|4|1", "2|ben|@10:00|@12:00|1|1")
    return sacct(tmp_path / "a", "JobID|User|Start|End|NCPUS|NNodes", *rows)


def options(page):
    return {each.label: each.options for each in (*page.segmented_control, *page.multiselect)}


def test_the_jobs_page_of_a_bare_cluster(bare):
    page = opened(bare, page="jobs", measure="gpus", by="queue")
    assert tiles(page) == {"Jobs": "2", "Users": "2", "Core-hours": "6", "Node-hours": "3"}
    assert options(page)["Measure"] == ["Core-hours", "Node-hours"]
    assert options(page)["By"] == ["User", "Size"]
    assert [each.label for each in page.multiselect if each.key != "graph_keys"] == ["Users"]
    assert not {"Waits", "Efficiency", "Allocations"} & {tab.label for tab in page.tabs}
    assert "recorded" not in said(page) and "gpu" not in said(page).lower()


def test_a_full_one_keeps_it_all_whatever_the_filter(tmp_path):
    page = opened(three_jobs(tmp_path / "a"), page="jobs", users="ana", tab="efficiency")
    assert tiles(page)["GPU-hours"] == "0"
    assert options(page)["By"] == ["User", "Account", "Queue", "State", "Size"]
    assert "Users by core-hours wasted" in said(page)


def test_each_cluster_of_a_folder_has_its_own(tmp_path):
    rows = ("1|a|@10:00|@11:00|cpu=4", "2|b|@10:00|@11:00|cpu=4,gres/gpu=2")
    log = sacct(tmp_path / "a", "JobID|Cluster|Start|End|AllocTRES", *rows)
    shown = [tiles(opened(log, page="jobs", cluster=name)).get("GPU-hours") for name in "ab"]
    assert shown == [None, "2"]


def test_users_are_not_ranked_by_waste_that_is_not_recorded(tmp_path):
    header, row = (
        "JobID|User|State|Timelimit|Start|End|NCPUS",
        "1|ana|FAILED|04:00:00|@10:00|@11:00|4",
    )
    page = opened(sacct(tmp_path / "a", header, row), page="jobs", tab="efficiency")
    assert tiles(page)["Time-limit efficiency"] == "25.0%"
    assert "CPU efficiency" not in tiles(page) and "wasted" not in said(page)


def test_explore_offers_what_there_is_and_answers_what_a_link_asks(bare):
    offered = options(opened(bare, page="explore"))
    assert {"Core-hours", "Jobs"} <= set(offered["Figures"])
    assert not {"GPU-hours", "Median wait", "Energy (kWh)"} & set(offered["Figures"])
    assert offered["By"][:6] == ["Time", "User", "Phase", "Size", "Node count", "Run time"]
    asked = opened(bare, page="explore", metric="energy_kwh")
    assert tiles(asked) == {"Energy (kWh)": ":small[not recorded]"}


def test_a_terminal_has_no_empty_columns_and_json_every_key(bare):
    out = cli("jobs", bare, "--by", "user").out
    assert out.splitlines()[2].split() == ["User", "Jobs", "Core-hours", "Node-hours"]
    assert "GPU" not in out and "not recorded" not in out
    listed = cli("jobs", bare, "--list").out.split("\n")[0].split()
    assert listed == ["id", "user", "start", "end", "cores", "core_hours"]
    assert {"gpu_hours", "cpu_efficiency_percent"} <= set(jobs(bare))
    assert "gpu_hours" in cli("jobs", bare, "--csv").out
    assert "not recorded" in cli("query", bare, "--metric", "jobs,energy_kwh", "--by", "user").out
    assert "not recorded" not in cli("summary", bare).out


def test_other_commands_have_none_either(tmp_path):
    heading = cli("gpus", write(tmp_path / "g", *polls("g1", 0, "ann"))).out.splitlines()[2]
    assert heading.split() == ["server", "GPU", "model", "users", "load", "%"]
    unsized = sacct(tmp_path / "j", "JobID|User|Start|End|NNodes", "1|ana|@10:00|@11:00|1")
    assert cli("query", unsized, "--by", "user").out.splitlines()[2].split() == ["User", "Jobs"]
    out = cli("capacity", write(tmp_path / "s", *steady("2024-03-01", 3))).out
    assert "Availability" not in out and "not recorded" not in out
    assert "Not recorded, and so counted in another row: offline, reserved" in out


def test_the_report_has_no_such_rows_or_columns(bare, tmp_path):
    write(tmp_path / "b", *steady("2024-02-01", 3), *steady("2024-03-01", 3))
    dataset = load(tmp_path)
    whole = render_report(dataset, Query(month="2024-03"))
    assert "GPU" not in whole and "efficiency" not in whole and "<th>Feb 2024</th>" in whole
    # February has samples, which say nothing of a user. Its gap costs no core-hours.
    assert "Feb 2024</th>" not in render_report(
        dataset, Query(month="2024-03", where={"user": ["ana"]})
    )
    gap = render_report(load(tmp_path / "b"), Query())
    assert "data-event" in gap and "<th>Core-hours lost</th>" not in gap


@pytest.mark.parametrize("gpus", [0, 8])
def test_samples_of_no_gpus_get_no_line(tmp_path, gpus):
    pairs = f"cpu_used=50, cpu_total=100, gpu_used=0, gpu_total={gpus}, gpu_percent=0"
    log = write(tmp_path / "a", *steady("2024-03-01", 3, pairs=pairs))
    timeline = series(log)
    keys = {*charted_keys(panels_for(timeline, False, [])), *other_keys(timeline)}
    assert ({"gpu_percent", "gpu_used"} <= keys) == ("GPU" in cli("summary", log).out) == bool(gpus)


def test_samples_of_cores_alone(tmp_path):
    log = write(tmp_path / "a", *steady("2024-03-01", 12))
    usage = opened(log)
    assert tiles(usage) == {"Utilization": "50.0%", "Core-hours": "50", "Coverage": "100.0%"}
    assert not usage.toggle
    capacity = opened(log, page="capacity")
    assert tiles(capacity) == {"Utilization": "50.0%", "Coverage": "100.0%"}
    assert [tab.label for tab in capacity.tabs] == ["Events", "Week", "Load duration", "Months"]
    assert "These logs do not say which nodes" in said(opened(log, page="capacity", panel="nodes"))


def test_gpus_without_power_readings_have_no_energy(tmp_path):
    for more in ("", ", power_w=1000"):
        log = write(tmp_path / str(len(more)), *polls("g1", 0, "ann", count=7, more=more))
        assert ("Energy" in tiles(opened(log, view="history"))) == bool(more)


def test_percentages_alone_are_not_under_a_coverage_of_nothing(tmp_path):
    lines = (*steady("2024-03-01", 6, pairs="cpu_percent=40"), "2024-03-01 00:30, cpu_percent=75")
    log = write(tmp_path / "a", *lines)
    page = opened(log)
    assert tiles(page) == {"Mean CPU %": "45.0%"}
    assert "**75.0%** of the cores in use" in said(page)
    assert "the samples need cpu_used and cpu_total" in said(page)
    assert tiles(opened(log, page="capacity")) == {}
    assert "Coverage" not in cli("summary", log).out


def test_side_by_side_rounds_its_means_and_has_no_coverage_of_percentages(tmp_path):
    pairs = "cluster=a, cpu_used=50, cpu_total=100, jobs_running={}"
    write(
        tmp_path / "a",
        *steady("2024-03-01", 28, pairs=pairs.format(5)),
        *steady("2024-03-01 02:20", 1, pairs=pairs.format(4)),  # 144 / 29 = 4.9655
        *steady("2024-03-01", 29, pairs="cluster=b, cpu_percent=40"),
    )
    shown = table(opened(tmp_path, page="compare"))
    keys = [column["key"] for column in shown["columns"]]
    a, b = (dict(zip(keys, row["cells"], strict=True)) for row in shown["rows"])
    assert (a["jobs_running"], a["coverage_percent"], b["coverage_percent"]) == (
        "5.0",
        "100.0%",
        None,
    )
    assert "jobs_queued" not in keys
