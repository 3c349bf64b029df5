"""Waits, the trend, departments, charges, a centre's total, the cover and the mail."""

import base64
import io
import re
from pathlib import Path

import pytest
from PIL import Image

from clusteruse.query import Query
from clusteruse.render.report import render_report
from clusteruse.settings import load_settings
from clusteruse.site import Site
from tests.support import charges, organization
from tests.support.accounting import sacct
from tests.support.logs import cli, steady, write
from tests.support.needs import real_data
from tests.support.planning import Job, pairs, write_jobs
from tests.support.report import Report
from tests.support.smtp import smtp_server

HEADER = "JobID|User|Account|State|Submit|Start|End|AllocTRES"
DAYS = {1: 31, 2: 28, 3: 31, 4: 30, 5: 31, 6: 30, 7: 1}
SETTINGS = """\
logs = "logs"
co2_kg_per_kwh = 0.5
[organization]
accounts = "accounts.csv"
levels = ["department"]
[sign_in]
staff = ["root"]
"""


@pytest.fixture
def half_year(tmp_path):
    """Each day of 2025 up to 1 July, ana and ben each run a job of ten hours.

    ana's has 1 core and an a100, uses 1 kWh and never waits. ben's has 9 cores and waits 2 hours.
    In June hers has 3 cores, and he waits 6 hours.
    """
    rows = []
    for month, days in DAYS.items():
        cores, submit = (3, "02") if month == 6 else (1, "06")
        for day in (f"2025-{month:02}-{n:02}" for n in range(1, days + 1)):
            ran, number = f"{day}T08:00:00|{day}T18:00:00", len(rows)
            held = f"cpu={cores},gres/gpu=1,gres/gpu:a100=1,energy=3600000"
            rows.append(f"{number + 1}|ana|quarks|COMPLETED|{day}T08:00:00|{ran}|{held}")
            rows.append(f"{number + 2}|ben|cells|FAILED|{day}T{submit}:00:00|{ran}|cpu=9")
    sacct(tmp_path / "logs" / "jobs", HEADER, *rows)
    tree = "physics,Physics,", "quarks,,physics", "biology,Biology,", "cells,,biology"
    write(tmp_path / "accounts.csv", "account,name,parent", *tree)
    return write(tmp_path / "c.toml", SETTINGS)


def test_a_month_says_what_changed(half_year):
    report = Report("--config", half_year, "--cores", 10)
    assert report.first_paragraph.endswith(
        "The 95th-percentile wait, which one job in twenty exceeded, was 6 hours, up 200% from "
        "2 hours in May 2025."
    )
    assert "The largest department, Biology, took 75.0%" in report.lead
    assert report.text("changes") == (
        "What changed most since May 2025 "
        "The 95th-percentile wait rose most for jobs of 5-16 cores, from 2 hours to 6 hours. "
        "The department whose share rose most was Physics, from 10.0% of the core-hours to 25.0%. "
        "The department whose share fell most was Biology, from 90.0% of the core-hours to 75.0%."
    )
    assert report.row("jobs.wait_p95_s") == ["6 hours", "2 hours", "+200.0%"]
    assert report.table("size") == ["2-4 cores 30 <1 min <1 min", "5-16 cores 30 6 hours 6 hours"]
    assert report.table("department") == [
        "Biology 2,700 75.0% 90.0% 0 1",
        "Physics 900 25.0% 10.0% 300 1",
    ]
    assert report.table("gpu_type") == ["a100 300 100.0% 100.0% 1 <1 min <1 min"]
    assert "took 75.0% of the core-hours" in report.text("efficiency")
    assert (report.row("jobs.energy_kwh")[0], report.row("jobs.co2_kg")[0]) == ("30", "15")
    assert "leaves out the 50.0% of the jobs that do not have their energy" in report.text("energy")
    assert report.text("charges") is None
    assert report.trend("wait_p95_s").endswith(
        "hours: Jan 2.0, Feb 2.0, Mar 2.0, Apr 2.0, May 2.0, Jun 6.0"
    )
    assert report.trend("utilization_percent").endswith("Apr 42, May 42, Jun 50")
    assert report.trend("core_hours").endswith(
        "Jan 3.1, Feb 2.8, Mar 3.1, Apr 3.0, May 3.1, Jun 3.6"
    )
    labels = re.findall('data-figure="[^"]*">\\s*<th scope="row">(.*?)<', report.source)
    assert len(labels) == len(set(labels)) > 8


def test_a_missing_month_is_a_gap_in_the_trend(half_year):
    log = half_year.parent / "logs" / "jobs"
    write(log, *(line for line in log.read_text().splitlines() if "2025-03-" not in line))
    assert "Feb 2.8, Apr 3.0" in Report("--config", half_year).trend("core_hours")


def test_a_quarter_and_a_year(half_year):
    report = Report("--config", half_year, "--quarter", "2025-q2")
    assert report.title.endswith("usage report, Second quarter of 2025")
    assert report.row("core_hours") == ["9,700", "9,000", "+7.8%"]
    assert "higher than in the first quarter of 2025" in report.lead
    assert Report("--config", half_year, "--quarter", "last").source == report.source
    year = Report("--config", half_year, "--year", "2025")
    assert "In 2025, the cluster delivered 18,800 core-hours" in year.lead
    assert "The logs cover 49.7% of the time" in year.lead
    assert year.source.count('fill="none"/>') == 3  # July, in each chart that has it
    assert "no year has ended" in cli("report", "--config", half_year, "--year", "last", "-o-").err


def test_a_department_has_its_accounts_and_no_other(half_year):
    report = Report("--config", half_year, "--account", "physics")
    assert report.title.startswith("Physics: ")
    assert report.lead.startswith(
        "In June 2025, the jobs of Physics on the cluster used 900 core-hours of computing. That "
        "includes the accounts under it. Use per day was 200.0% higher than in May 2025."
    )
    assert not re.search(r"\bben\b|cells|Biology|3,600", report.source)


def test_a_viewer_is_told_of_nobody_else(half_year):
    write(half_year, SETTINGS, "[report]", 'title = "Our centre"', 'note = "ben must go"')
    seen = Site(load_settings(config=half_year)).refresh().for_viewer("ana")
    report = Report(source=render_report(seen, Query(month="2025-06")))
    assert report.title.startswith("Our centre")
    assert report.table("account") == ["quarks 900 25.0%", "others 2,700 75.0%"]
    assert "stands for everyone else" in report.text("rankings")
    assert not re.search("largest|whose share|others", report.lead + report.text("changes"))
    assert not re.search(r"\bben\b|cells|Biology", report.source)
    theirs = render_report(seen, Query(month="2025-06", where={"account": ["others"]}))
    assert "the jobs of other people on" in theirs


def test_runs_that_are_in_no_department_are_not_called_one(tmp_path):
    report = Report("--config", organization.centre(tmp_path))
    assert report.table("college")[0].startswith("unassigned 16")
    assert "unassigned" not in report.lead


def test_charges(tmp_path):
    report = Report("--config", charges.centre(tmp_path), "--month", "2024-02")
    assert "Charges came to 67 EUR, not counting some jobs that have no price." in report.lead
    assert "bio 60.00 89.6% geo 7.00 10.4%" in report.text("charges")
    assert report.row("jobs.charge")[0] == "67.00"


def test_hours_that_are_mostly_a_guess_say_so_first(tmp_path):
    header = "JobID|Start|End|Timelimit|NCPUS"
    log = sacct(
        tmp_path / "a", header, "1|@00:00|Unknown|01:00:00|30", "2|@08:00|@09:00|01:00:00|10"
    )
    assert "Of the core-hours, 30 are an estimate" in Report(log).first_paragraph


def test_a_centre_adds_its_clusters_up(tmp_path):
    """In September: 80 of 100 cores in one zone, 30 of 300 in another, and one job of 5."""

    def hourly(start, days, used, total):
        return steady(start, 24 * days, 60, f"cpu_used={used}, cpu_total={total}")

    write(tmp_path / "orca" / "log", *hourly("2025-08-01", 61, 80, 100))
    write(tmp_path / "minke" / "log", *hourly("2025-09-01", 30, 30, 300))
    job = "1|ana|2025-09-02T00:00:00|2025-09-02T10:00:00|5"
    sacct(tmp_path / "fin" / "jobs", "JobID|User|Start|End|NCPUS", job)
    zones = {"orca": "UTC", "minke": "Asia/Tokyo", "fin": "UTC"}
    named = (
        f'[[clusters]]\nname = "{n}"\nlogs = "{n}"\ntimezone = "{z}"' for n, z in zones.items()
    )
    config = write(tmp_path / "c.toml", *named)
    report = Report("--config", config, "--cluster", "all")
    assert report.title == "All clusters: usage report, September 2025"
    assert report.table("cluster") == [
        "orca 57,600 80.0% –",
        "minke 21,600 10.0% –",
        "fin 50 – 1",
        "Total 79,250 27.5% 1",  # 110 of 400 cores
    ]
    assert "That share leaves out fin, whose size is not on record." in report.lead
    assert "There are no job records for orca or minke" in report.lead
    assert report.row("core_hours") == ["79,250", "59,520", "*"]  # minke may only be newly logged
    assert report.row("utilization_percent") == ["27.5%", "80.0%", "*"]  # orca's did not fall
    assert "no comparison with August 2025" in report.lead
    assert "few or no records of minke and fin." in report.lead
    ana = Report("--config", config, "--cluster", "all", "--user", "ana", "--month", "2025-09")
    assert "used 50 core-hours" in ana.lead and "leaves out orca and minke" in ana.text("coverage")


def test_a_centres_waits_are_not_compared_across_a_new_cluster(tmp_path):
    old = write_jobs(tmp_path / "old" / "jobs", pairs(92))
    new = write_jobs(tmp_path / "new" / "jobs", [Job(24 * d, 24 * d, 1, 1) for d in range(31, 92)])
    named = (f'[[clusters]]\nname = "{f.parent.name}"\nlogs = "{f}"\ncores = 4' for f in (old, new))
    config = write(tmp_path / "c.toml", *named)
    report = Report("--config", config, "--cluster", "all", "--month", "2024-02")
    assert report.row("jobs.wait_median_s") == ["<1 min", "4 hours", "*"]
    assert "January" not in report.lead.partition("95th")[2] and report.text("changes") is None
    trend = Report("--config", config, "--cluster", "all", "--month", "2024-03").text("trend")
    assert trend.endswith("The records of new begin in February 2024.") and "of old" not in trend


def test_a_larger_machine_is_the_first_change(tmp_path):
    january = steady("2024-01-01", 24 * 31, 60, "cpu_used=50, cpu_total=100")
    february = steady("2024-02-01", 24 * 30, 60, "cpu_used=50, cpu_total=110")
    report = Report(write(tmp_path / "log", *january, *february))
    assert report.text("changes") == (
        "What changed most since January 2024 "
        "The number of cores installed rose by 10%, from 100 to 110 on average."
    )
    assert "only job records" not in report.text("parts")


def test_two_totals_of_core_hours_are_explained(tmp_path):
    hourly = steady("2024-01-01", 24 * 32, 60, "cpu_used=4, cpu_total=8")
    write(tmp_path / "log", *(line for line in hourly if not line.startswith("2024-01-10")))
    write_jobs(tmp_path / "jobs", [Job(24 * day, 24 * day, 24, 4) for day in range(32)])
    report = Report(tmp_path, "--month", "2024-01")
    assert report.row("core_hours") == ["2,976"]  # 31 days of 4 cores
    assert "leaves out the time for which there are only job records" in report.text("parts")


@pytest.mark.browser
def test_long_figures_do_not_overprint(tmp_path, browser):
    big = "cpu_used=900000000, cpu_total=1000000000"
    lines = (
        line for start in ("2023-03-01", "2024-02-01") for line in steady(start, 24 * 62, 60, big)
    )
    report = Report(write(tmp_path / "log", *lines), "--month", "2024-03")
    assert report.row("core_hours")[::3] == ["669,600,000,000"] * 2
    with browser.new_page(viewport={"width": 660, "height": 900}) as page:  # A4, less its margins
        page.emulate_media(media="print")
        page.set_content(report.source)
        cells = page.locator("#figures tbody td")
        assert set(
            cells.evaluate_all("(all) => all.map((c) => c.scrollWidth - c.clientWidth)")
        ) == {0}


def test_the_cover_is_text_and_a_picture(tmp_path):
    log = write(tmp_path / "a.log", *steady("2024-03-01", 12))
    Image.new("RGB", (40, 20), "navy").save(png := io.BytesIO(), "PNG")
    config = write(
        tmp_path / "etc" / "c.toml", "[report]", 'title = "<b>HPC</b>"', 'logo = "l.png"'
    )
    (config.parent / "l.png").write_bytes(png.getvalue())
    report = Report(log, "--config", config, "--note", "<i>One</i>\nline.\n\n{{7*7}}")
    assert "<h1><bdi>&lt;b&gt;HPC&lt;/b&gt;</bdi></h1>" in report.source
    assert re.findall("<p>(.*?)</p>", report.find('id="note">(.*?)</section>')) == [
        "&lt;i&gt;One&lt;/i&gt; line.",
        "{{7*7}}",
    ]
    assert base64.b64decode(report.find('<img src="data:image/png;base64,(.*?)"')) == png.getvalue()
    assert "<img" not in Report(log, "--config", config, "--logo", "").source
    for content, fault in (
        (png.getvalue()[:60], "cannot be shown"),
        (b" " * 2_000_001, "over 2 MB"),
    ):
        Path("bad.png").write_bytes(content)
        assert fault in cli("report", log, "--logo", "bad.png", "-o-").err


def test_it_is_mailed_to_each_address_that_works(tmp_path):
    log = write(tmp_path / "a.log", *steady("2024-03-01", 12))
    with smtp_server(tmp_path / "mail") as server:
        flags = "report", log, "--config", write(tmp_path / "c.toml", server.toml())
        assert cli(*flags, "-o", "r.html").code == 0 and not server.messages
        sent = cli(*flags, "--title", "Orca", "--mail", "a@example.org", "-o", "r.html")
        assert (sent.code, sent.out, sent.err) == (0, "", "")
        (message,) = server.messages
        assert message["Subject"].startswith("Orca: usage report, 1 March 2024")
        assert "delivered 50 core-hours" in message.get_body(["plain"]).get_content()
        (attached,) = message.iter_attachments()
        assert attached.get_payload(decode=True) == Path("r.html").read_bytes()
        server.answers["RCPT", "gone@example.org"] = "550 No such user"
        partly = cli(*flags, "--mail", "gone@example.org,b@example.org")
        assert partly.code == 2 and "mail to gone@example.org" in partly.err
        empty = cli(*flags, "--month", "2020-01", "--mail", "c@example.org")
        assert empty.code == 2 and "no mail was sent" in empty.err
        assert server.recipients == ["a@example.org", "b@example.org"]


def test_the_kth_trace_leads_with_its_doubled_wait():
    """The data's notes give 24 hours for February 1997, and 48 for March."""
    said = Report(real_data("traces"), "--month", "1997-03").first_paragraph
    assert re.search(
        r"95th-percentile wait.* 48 hours, up \d+% from 24 hours in February 1997", said
    )
