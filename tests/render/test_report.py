"""The report says what the commands say, and no more than the data allows."""

import json
import re
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from clusteruse import words
from clusteruse.render.report.periods import periods_of
from clusteruse.windows import Window, title_of
from logparse.times import Clock
from tests.support.accounting import sacct, three_jobs
from tests.support.logs import cli, jobs, steady, summary, write
from tests.support.needs import ROOT
from tests.support.report import Report

HEADER = "JobID|User|Account|State|Start|End|NCPUS"


def hourly(start, hours, used, offline=0):
    pairs = f"cpu_used={used}, cpu_total=100, cpu_offline={offline}, jobs_running=3, jobs_queued=0"
    return steady(start, hours, 60, pairs)


def daily_jobs(path, first, days, cores):
    """One of ten hours on each day."""
    dates = (f"{datetime.fromisoformat(first) + timedelta(n):%Y-%m-%d}" for n in range(days))
    rows = (
        f"{d.replace('-', '')}|ana|bio|COMPLETED|{d}T00:00:00|{d}T10:00:00|{cores}" for d in dates
    )
    return sacct(path, HEADER, *rows)


@pytest.fixture
def logs(tmp_path):
    """September 2025 has 720 hours: 710 with 80 of 100 cores in use, and 10 with all offline."""
    write(
        tmp_path / "logs" / "a.log",
        *hourly("2024-09-01", 720, 50),
        *hourly("2025-08-01", 744, 60),
        *hourly("2025-09-01", 240, 80),
        *hourly("2025-09-11", 10, 0, 100),
        *hourly("2025-09-11 10:00", 470 + 48, 80),
    )
    return tmp_path / "logs"


def test_the_last_whole_month_is_told_against_those_before(logs):
    write(Path("clusteruse.toml"), 'cluster = "Orca"', "target_percent = 80")
    report = Report(logs)
    assert report.title == "Orca: usage report, September 2025"
    assert report.lead == (
        "In September 2025, Orca delivered 56,800 core-hours of computing. It ran at 78.9% of its "
        "capacity, 1.1 points below the target of 80%. Utilization was 18.9 points higher than in "
        "August 2025 and 28.9 points higher than in September 2024. The largest unused parts were "
        "cores that stood idle (19.7% of capacity) and cores that were offline (1.4%). "
        "Availability was 98.6%. There was one major outage. It began on 11 September 2025, "
        "lasted 10 hours and cost 1,000 core-hours."
    )
    assert report.row("core_hours") == ["56,800", "44,640", "+27.2%", "36,000", "+57.8%"]
    assert report.row("availability_percent")[:3] == ["98.6%", "100.0%", "−1.4 pts"]
    assert report.row("outages")[:3] == ["1", "0", "+1"]
    assert "September 2025 has 30 days and August 2025 has 31" in report.text("figures")
    assert "11 Sep 2025, 00:00 10 hours 1,000" in report.text("events")
    assert report.text("rankings") is None and "Synthetic" not in report.source


@pytest.mark.slow
@pytest.mark.parametrize(
    ("asked", "window"),
    [
        ("--month 2025-09", "--from 2025-09-01 --to 2025-09-30"),
        ("--from 2025-09-11T05:00 --to 2025-09-20",) * 2,
    ],
)
def test_figures_equal_the_commands(logs, asked, window):
    daily_jobs(logs / "jobs.txt", "2025-08-01", 63, 70)
    sacct(logs / "more.txt", HEADER, "1|ben|geo|FAILED|2025-08-31T20:00:00|2025-09-12T07:00:00|9")
    zone = ("--timezone", "Asia/Kolkata")
    report, flags = Report(logs, *asked.split(), *zone), (logs, *window.split(), *zone)
    used, accounted = summary(*flags), jobs(*flags, "--by", "account")
    split = json.loads(cli("capacity", "--json", *flags).out)
    expected = {
        **{key: used[key] for key in ("core_hours", "utilization_percent")},
        "availability_percent": split["availability_percent"],
        **{f"jobs.{k}": accounted[k] for k in ("jobs", "users", "lost_core_hours")},
    }

    def number(text):
        return float(text.rstrip("%").replace(",", ""))

    for key, value in expected.items():
        assert number(report.row(key)[0]) == round(value, 1), key
    for part in ("used", "offline", "idle_with_queue", "idle"):
        assert number(report.row(part, "part")[1]) == split["core_hours"][part]
    assert report.row("jobs.core_hours") is None
    assert f"job records hold {accounted['core_hours']:,.0f} core" in report.text("coverage")
    (outage,) = split["events"]
    assert f"10 hours {outage['core_hours_lost_in_window']:,.0f}" in report.text("events")
    for group in accounted["groups"]:
        assert f"{group['name']} {group['core_hours']:,.0f} " in report.text("rankings")


def test_totals_are_not_compared_across_unlike_coverage(tmp_path):
    log = write(
        tmp_path / "a", *hourly("2025-08-08 18:00", 558, 60), *hourly("2025-09-01", 720, 60)
    )
    report = Report(log)
    assert report.row("core_hours") == ["43,200", "33,480", "*"]
    assert "* Not compared" in report.text("figures")
    assert "the same as in August 2025 (whose logs cover 75.0% of the time)" in report.lead
    partial = Report(log, "--month", "2025-08").lead
    assert "The logs cover 75.0% of the time, and these figures are for that part alone" in partial
    assert "There are no earlier records to compare with." in partial
    brief = Report(log, "--from", "2025-08-09", "--to", "2025-08-28")
    assert "too incomplete for a comparison" in brief.lead
    assert "The period before is 20 July 2025 to 8 August 2025." in brief.text("figures")


def test_a_month_without_data_has_no_figures(logs):
    daily_jobs(logs / "jobs.txt", "2025-08-01", 63, 70)
    report = Report(logs, "--month", "2025-03")
    assert (
        report.lead == "The logs do not say how much computing the cluster delivered in March 2025."
    )
    assert report.text("figures") is report.text("use") is report.text("parts") is None
    assert "Gap in logging" in report.text("events") and "nothing in that window" in report.err
    assert Report(logs, "--month", "2024-10").row("core_hours") == ["–", "36,000", ""]
    assert Report(logs, "--month", "2025-09").row("jobs.jobs")[3] == "–"


def test_what_is_not_logged_is_not_claimed(tmp_path):
    report = Report(write(tmp_path / "a", *steady("2025-09-01", 24)))
    assert report.title.endswith("1 September 2025, 00:00 to 1 September 2025, 02:00")
    assert not re.search("outage|Availability|unused", report.lead)
    assert report.row("outages") is report.row("offline", "part") is None
    assert report.text("events") is None and "cores were offline" in report.text("parts")
    unsized = Report(write(tmp_path / "b", *steady("2025-09-01", 24, pairs="cpu_used=5")))
    assert "delivered 10 core-hours" in unsized.lead and "size is not on record" in unsized.lead
    assert unsized.row("utilization_percent") is unsized.text("parts") is None
    no_cores = Report(write(tmp_path / "c", *steady("2025-09-01", 1, pairs="jobs_running=5")))
    assert "do not say how much" in no_cores.lead and no_cores.row("jobs_running") == ["5"]


def test_accounting_alone(tmp_path):
    daily_jobs(tmp_path / "a", "2025-08-01", 31, 12)
    daily_jobs(tmp_path / "b", "2025-09-01", 32, 24)
    report = Report(tmp_path)
    assert "In September 2025, the cluster delivered 7,200 core-hours" in report.lead
    assert "Use per day was 100.0% higher than in August 2025." in report.lead
    assert "One user ran 30 jobs." in report.lead
    assert report.text("parts") is report.text("events") is report.row("outages") is None
    assert Report(tmp_path, "--cores", 20).row("utilization_percent")[:2] == ["50.0%", "25.0%"]


def test_missing_accounting_files_do_not_pass_for_a_quiet_month(tmp_path):
    daily_jobs(tmp_path / "a", "2025-08-01", 31 + 20, 12)
    daily_jobs(tmp_path / "b", "2025-10-01", 2, 12)
    report = Report(tmp_path, "--cores", 20)
    assert "No job is recorded as ending on 10 of 30 days" in report.lead
    assert "too incomplete for a comparison" in report.lead
    assert report.row("core_hours")[2] == report.row("utilization_percent")[2] == "*"


def test_a_month_in_which_no_job_ended_is_not_the_default(tmp_path):
    daily_jobs(tmp_path / "a", "2025-08-01", 31, 12)
    daily_jobs(tmp_path / "b", "2025-10-01", 2, 12)
    assert Report(tmp_path).title.endswith("August 2025")


def test_one_kind_of_event_does_not_crowd_out_another(tmp_path):
    days = [f"2025-09-{day:02}" for day in range(1, 13)]
    lines = [x for d in days for x in (*hourly(d, 2, 0, 100), *hourly(f"{d} 02:00", 22, 80))]
    write(Path("clusteruse.toml"), "[[maintenance]]", "from = 2025-09-01", "to = 2025-09-12")
    report = Report(write(tmp_path / "a", *lines, *hourly("2025-09-14", 24, 80)))
    assert "There were 12 major outages. The costliest, for planned maintenance," in report.lead
    assert "Gap in logging 13 Sep 2025, 00:00 24 hours" in report.text("events")
    assert report.text("events").endswith("not listed: outage (8).")


def test_a_queue_has_only_its_own_jobs(tmp_path):
    three_jobs(tmp_path / "jobs.txt")
    for queue in ("gpu", "other"):
        pairs = f"queue={queue}, cpu_used=2, cpu_total=8"
        write(tmp_path / queue, *steady("2024-03-01 08:00", 48, pairs=pairs))
    report = Report(tmp_path, "--queue", "gpu")
    assert "the gpu queue of the cluster delivered 8 core-hours" in report.lead
    assert report.row("jobs.jobs") == ["1"]
    assert Report(tmp_path, "--queue", "other").row("jobs.jobs") is None


def test_synthetic_logs_are_called_so():
    assert "<strong>Synthetic data.</strong>" in Report(ROOT / "log" / "sample").source


@pytest.mark.parametrize(
    ("start", "end", "titles"),
    [
        ("2024-03-01", "2024-04-01", "March 2024; February 2024; March 2023"),
        ("2024-06-01", "2024-08-01", "June 2024 to July 2024; April 2024 to May 2024; June 2023"),
        ("2024-05-01", "2025-05-01", "May 2024 to April 2025; May 2023 to April 2024."),
        # The clocks went forward on 31 March.
        ("2024-04-01", "2024-04-02", "1 April 2024; 31 March 2024; 1 April 2023"),
        ("2024-02-29", "2024-03-01", "29 February 2024; 28 February 2024; 28 February 2023"),
    ],
)
def test_periods_follow_the_calendar(start, end, titles):
    clock = Clock("Europe/Berlin")
    window = Window(*(clock.instant(datetime.fromisoformat(day)) for day in (start, end)))
    found = "; ".join(title_of(each.window, clock) for each in periods_of(window, clock))
    assert f"{found}.".replace(words.SPACE, " ").startswith(titles)


def test_rounding_never_claims_all_or_nothing():
    shown = [words.percent(value) for value in (0, 0.01, 99.96, 100)]
    assert shown == ["0.0%", "<0.1%", ">99.9%", "100.0%"]


@pytest.mark.parametrize(
    ("flags", "fault"),
    [
        ("--month 2025-13 -o r.html", "is no month"),
        ("--month 2025-09 --period all -o r.html", "cannot be combined"),
        ("--quarter 2025-Q5 -o r.html", "is no quarter"),
        ("--year 25 -o r.html", "is no year"),
        ("--year 2025 --quarter 2025-Q1 -o r.html", "--quarter cannot be combined with --year"),
        ("--year 2025 --from 2025-03-01 -o r.html", "cannot be combined"),
        ("--logo LOGS/a.log -o r.html", "cannot be shown"),
        ("--logo LOGS -o r.html", "is not a file"),
        ("--logo absent.png -o r.html", "No such file"),
        (f"--title {'x' * 201} -o r.html", "may have 200"),
        ("--mail director -o r.html", "is no address"),
        ("--mail director@example.org -o r.html", "no [mail] table"),
        ("-o r.pdf", "print that from a browser"),
        ("-o absent/r.html", "cannot write"),
        ("-o LOGS/a.log", "one of the files being read"),
        ("", "Missing option"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(logs, flags, fault):
    before = (logs / "a.log").read_bytes()
    result = cli("report", logs, *flags.replace("LOGS", str(logs)).split())
    assert result.code == 2 and fault in result.err and result.err.count("\n") == 1
    assert list(Path().iterdir()) == [] and (logs / "a.log").read_bytes() == before
