"""Pages, commands and the report give one answer. None of this needs a browser."""

import csv
import html
import io
import re
from itertools import pairwise
from pathlib import Path

import pytest

from clusteruse.fields import JOB_METRICS, job_metrics
from clusteruse.web import controls
from tests.support.accounting import sacct, three_jobs
from tests.support.capacity import capacity, story
from tests.support.logs import cli, jobs, steady, write
from tests.support.needs import case
from tests.support.pages import opened, rows, said, tiles


@pytest.fixture
def click_report(monkeypatch):
    """Gives what the last Report button would download."""
    buttons, real = {}, controls.st.download_button

    def button(label, content, **more):
        buttons[label] = content
        return real(label, content, **more)

    monkeypatch.setattr(controls.st, "download_button", button)
    return lambda: buttons["Report"]().decode()


def in_report(report, key):
    return re.search(f'data-figure="{key}">.*?class="now">(.*?)<', report, re.DOTALL)[1]


def test_a_filtered_question_through_the_page_its_report_and_the_command(tmp_path, click_report):
    log = sacct(
        tmp_path / "a",
        "JobID|User|Account|State|Start|End|NCPUS",
        "1|ana|bio|FAILED|@08:00|@10:00|4",
        "2|ben|bio|RUNNING|@09:00|Unknown|10",
        "3|cyril|geo|COMPLETED|@08:00|@12:00|100",
    )
    page, command = opened(log, page="jobs", accounts="bio"), jobs(log, "--account", "bio")
    report = click_report()
    assert (command["core_hours"], command["running_core_hours"]) == (8, 30)
    for key, right in {
        "core_hours": "38",
        "lost_core_hours": "8",
        "jobs": "1",
    }.items():
        assert tiles(page)[JOB_METRICS[key].label] == in_report(report, f"jobs.{key}") == right
    assert tiles(page)["Core-hours still running"] == "30"
    assert (command["lost_core_hours"], command["jobs"]) == (8, 1)
    assert [(row["user"], row["core_hours"]) for row in rows(page)] == [("ben", 30), ("ana", 8)]
    assert "jobs of account bio on the cluster used 38 core-hours" in report
    assert not re.search(
        "cyril|geo|438|400", re.sub("<svg.*?</svg>|<style.*?</style>", "", report, flags=re.DOTALL)
    )
    assert cli("report", log, "--account", "bio", "--period", "all", "-o", "-").out == report


@pytest.mark.slow
def test_a_running_job_ranks_its_user(click_report):
    page = opened(case("running-user"), page="jobs")
    assert [(row["user"], row["core_hours"], row["gpu_hours"]) for row in rows(page)] == [
        ("ana", 1000, 40),
        ("ben", 2, 1),
    ]
    assert (tiles(page)["Users"], tiles(page)["GPU-hours"]) == ("2", "41")
    report = click_report()
    assert "The largest user, ana, took 99.8%" in report
    assert in_report(report, "jobs.gpu_hours") == "41"
    assert jobs(case("running-user"))["gpu_hours"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("key", job_metrics("use"))
def test_a_declared_figure_is_on_the_page_in_the_command_and_in_the_report(tmp_path, key):
    header = "JobID|User|State|Start|End|AllocTRES"
    held = "cpu=8,node=2,gres/gpu=1"
    log = sacct(
        tmp_path / "a",
        header,
        f"1|ana|FAILED|@08:00|@10:00|{held}",
        f"2|ben|RUNNING|@09:00|Unknown|{held}",
    )
    metric = JOB_METRICS[key]
    assert {tile.label: tile.help for tile in opened(log, page="jobs").metric}[
        metric.label
    ] == metric.help
    assert f"\n{metric.label}  " in cli("jobs", log).out
    (row,) = csv.DictReader(io.StringIO(cli("jobs", log, "--csv").out))
    assert float(row[key]) == jobs(log)[key] > 0
    definitions = html.unescape(cli("report", log, "-o", "-").out.partition("Definitions")[2])
    is_defined = f"<dt>{metric.label}</dt> <dd>{metric.help}" in definitions
    assert is_defined == (key != "running_core_hours")


@pytest.mark.slow
def test_the_mean_is_over_time_on_the_page_and_in_the_report(click_report):
    assert tiles(opened(case("interval-changes")))["Mean jobs running"] == "50"
    assert in_report(click_report(), "jobs_running") == "50"


@pytest.mark.slow
def test_the_page_says_which_source_is_where():
    page = opened(case("history-then-snapshots"))
    assert tiles(page)["Core-hours"] == "2,450"
    assert "Accounting is used from 2024-03-01 00:00 to 2024-03-03 00:00, and snapshots" in said(
        page
    )
    assert tiles(opened(case("history-then-snapshots"), source="snapshots"))["Core-hours"] == "50"
    assert "rest on snapshots alone" in said(
        opened(case("history-then-snapshots"), page="capacity")
    )


@pytest.mark.slow
def test_a_month_is_compared_with_the_month_before(tmp_path, click_report):
    months = (("2025-01-01", 31, 90), ("2025-02-01", 28, 40), ("2025-03-01", 31, 50))
    lines = (
        x
        for day, days, used in months
        for x in steady(day, 24 * days, 60, f"cpu_used={used}, cpu_total=100")
    )
    page = opened(write(tmp_path / "a", *lines), **{"from": "2025-03-01", "to": "2025-03-31"})
    assert page.metric[0].delta == "+10.0\u00a0pts" and "against February 2025" in said(page)
    assert "+10.0\u00a0pts" in click_report()


@pytest.mark.slow
def test_nearly_all_is_written_one_way(tmp_path, click_report):
    log = write(tmp_path / "a", *steady("2024-03-01", 12, pairs="cpu_used=9997, cpu_total=10000"))
    assert tiles(opened(log))["Utilization"] == ">99.9%"
    assert in_report(click_report(), "utilization_percent") == "&gt;99.9%"
    for command in ("summary", "capacity"):
        assert re.search("Utilization +>99.9%", cli(command, log).out)
    page = opened(log, page="capacity", panel="months")
    assert rows(page)[0]["share"] == rows(page, 1)[0]["utilization_percent"] == ">99.9%"


@pytest.mark.slow
def test_an_allocation_is_spent_by_every_named_cluster(tmp_path):
    for name in "ab":
        sacct(tmp_path / name / "jobs", "JobID|Account|Start|End|NCPUS", "1|bio|@08:00|@09:00|61")
    clusters = (f'[[clusters]]\nname = "{name}"\nlogs = "{name}"' for name in "ab")
    grant = '[[allocations]]\naccount = "bio"\ncore_hours = 100\nfrom = 2024-03-01\nto = 2024-03-01'
    config = write(tmp_path / "c.toml", *clusters, grant)
    (row,) = rows(opened(config=config, page="jobs", tab="allocations", cluster="b"), -1)
    assert (row["spent_percent"], row["outlook"]) == ("122.0%", "Ran out on 2024-03-01")


@pytest.mark.slow
def test_an_outage_across_a_gap_costs_at_least_what_was_logged(tmp_path, click_report):
    log = story(
        tmp_path / "a", "." * 12 + "D" * 12 + " " * 12 + "D" * 12 + "." * 24 + "D" * 12 + "." * 12
    )
    outages = [event for event in capacity(log)["events"] if event["kind"] == "outage"]
    assert [(event["core_hours_lost"], event["has_gaps"]) for event in outages] == [
        (100, True),
        (50, False),
    ]
    assert [row["core_hours_lost"] for row in rows(opened(log, page="capacity"), -1)][:2] == [
        "at least 100",
        50,
    ]
    assert "at least 100" in cli("capacity", log).out
    assert "cost at least 100 core-hours" in click_report()


@pytest.mark.slow
def test_a_runaway_is_named_on_its_own_cluster_only(tmp_path):
    header = "JobID|Cluster|Start|End|Timelimit|NCPUS"
    lines = (
        "77|a|@00:00|Unknown|01:00:00|1",
        "1|a|@08:00|@09:00|01:00:00|1",
        "2|b|@08:00|@09:00|01:00:00|1",
    )
    log = sacct(tmp_path / "a", header, *lines)
    for page in ("usage", "jobs"):
        assert ["runaway" in said(opened(log, page=page, cluster=name)) for name in "ab"] == [
            True,
            False,
        ]
    assert "runaway" not in cli("jobs", log, "--cluster", "b").err


@pytest.mark.slow
def test_capacity_has_its_patterns_from_accounting_alone(tmp_path):
    config = write(Path("c.toml"), "[[capacity]]", "cores = 16")
    page = opened(three_jobs(tmp_path / "a"), config=config, page="capacity", panel="duration")
    assert [tab.label for tab in page.tabs] == ["Week", "Load duration", "Months"]
    assert "For half of the time, **25.0%** or more" in said(page)


@pytest.fixture
def new_collector(tmp_path):
    """Accounting has 80 cores in March. Samples begin for its last 2 hours, and show 10."""
    days = [f"2024-03-{day:02}" for day in range(1, 32)] + ["2024-04-01"]
    rows = (f"{n}|{a}T00:00:00|{b}T00:00:00|80" for n, (a, b) in enumerate(pairwise(days), 1))
    write(tmp_path / "jobs", "JobID|Start|End|NCPUS", *rows)
    pairs = "cpu_used={}, cpu_total=100, cpu_offline=0"
    march, april = (
        steady("2024-03-31 22:00", 2, 60, pairs.format(10)),
        steady("2024-04-01", 720, 60, pairs.format(80)),
    )
    return write(tmp_path / "samples", *march, *april).parent


@pytest.mark.slow
def test_a_share_is_not_compared_with_two_hours_of_a_month(new_collector, click_report):
    page = opened(new_collector, **{"from": "2024-04-01", "to": "2024-04-30"})
    assert (page.metric[0].value, page.metric[0].delta) == ("80.0%", "")
    assert not re.search("70.0.p", click_report())


def test_a_report_says_which_figures_rest_on_snapshots_alone(new_collector):
    report = cli("report", new_collector, "--month", "2024-03", "--cores", 100, "-o", "-").out
    assert "It ran at 79.8%" in report
    assert "What follows is known only for the 0.3% of the time that has readings." in report
    assert "outages rest on the 0.3% of the time" in report


@pytest.mark.slow
@pytest.mark.parametrize("period", ["1d", "all"])
def test_capacity_equals_its_command_though_accounting_is_newer(tmp_path, period):
    story(tmp_path / "a", "." * 24, 60)
    sacct(tmp_path / "b", "JobID|Start|End|NCPUS", "1|2024-03-04T00:00:00|2024-03-08T00:00:00|5")
    shown, found = (
        tiles(opened(tmp_path, page="capacity", period=period)),
        capacity(tmp_path, "--period", period),
    )
    assert (shown["Utilization"], shown["Coverage"]) == ("90.0%", "100.0%")
    assert (found["utilization_percent"], found["coverage_percent"]) == (90, 100)


def test_a_report_on_one_queue_of_the_accounting(tmp_path):
    report = cli("report", three_jobs(tmp_path / "a"), "--queue", "gpu", "-o", "-").out
    assert "the jobs of queue gpu on the cluster used 8 core-hours" in report


def test_side_by_side_gives_the_centres_report(tmp_path, click_report):
    for name, used in (("a", 10), ("b", 30)):
        pairs = f"cpu_used={used}, cpu_total=100"
        write(tmp_path / name / "log", *steady("2024-03-01", 12, pairs=pairs))
    clusters = (f'[[clusters]]\nname = "{name}"\nlogs = "{name}"' for name in "ab")
    config = write(tmp_path / "c.toml", *clusters, "[report]", 'logo = "gone.png"')
    opened(config=config, page="compare", period="all")
    report, flags = click_report(), ("--config", config, "--cluster", "all", "--logo", "")
    assert (in_report(report, "core_hours"), in_report(report, "utilization_percent")) == (
        "40",
        "20.0%",
    )
    assert cli("report", *flags, "--period", "all", "-o", "-").out == report
