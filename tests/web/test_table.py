"""The one table sorts and searches all its rows, and its download has what it shows."""

import csv
import io
import re

import pytest
import streamlit as st

from clusteruse.demo.pilots import Pilot, Task, write_session
from tests.support.accounting import sacct
from tests.support.capacity import story
from tests.support.logs import steady, write
from tests.support.needs import real_data
from tests.support.pages import components, edit, opened, rows, said, table, tiles
from tests.support.pilots import T0

pytestmark = pytest.mark.slow


@pytest.fixture
def downloads(monkeypatch):
    """Gives the file name and rows of the last button with a label."""
    buttons, draw = {}, st.download_button

    def button(label, content, **more):
        buttons[label] = more["file_name"], content
        return draw(label, content, **more)

    def click(label):
        name, content = buttons[label]
        return name, list(csv.DictReader(io.StringIO(content().decode())))

    monkeypatch.setattr(st, "download_button", button)
    return click


@pytest.fixture
def sixty(tmp_path):
    """Job n is of user un, and has n cores for an hour. Job 7 waited 30 s, and job 9 for 2.3 d."""
    submitted = {7: "2024-03-01T07:59:30", 9: "2024-02-28T01:00:00"}
    jobs = (
        f"{n}|u{n}|{submitted.get(n, '@07:55')}|@08:00|@09:00|{n}|{'solve' if n % 2 else 'mesh'}"
        for n in range(1, 61)
    )
    return sacct(tmp_path / "jobs", "JobID|User|Submit|Start|End|NCPUS|JobName", *jobs)


def column(page, label, key):
    return [row[key] for row in rows(page, label)]


def search(page, label, text):
    (box,) = (each for each in page.text_input if each.label == f"Search {label}")
    assert not box.set_value(text).run().exception
    return page


def test_a_sort_takes_in_every_row_and_a_third_click_undoes_it(sixty):
    page = opened(sixty, page="jobs")
    assert column(page, "Ranking", "user") == [f"u{n}" for n in range(60, 50, -1)]
    edit(page, table(page, "Ranking"), order="-core_hours")
    assert column(page, "Ranking", "core_hours") == list(range(1, 11))
    edit(page, table(page, "Ranking"), order="user")
    assert column(page, "Ranking", "user") == [f"u{n}" for n in range(1, 11)]  # not u1, u10, u11
    edit(page, table(page, "Ranking"), order="")
    assert column(page, "Ranking", "user")[0] == "u60"


def test_a_search_takes_in_every_row_and_the_download_follows(sixty, downloads):
    page = search(opened(sixty, page="jobs"), "Ranking", "U1")
    edit(page, table(page, "Ranking"), order="user")
    found = ["u1", *(f"u{n}" for n in range(10, 20))]
    assert column(page, "Ranking", "user") == found[:10]
    assert table(page, "Ranking")["count"] == "Rows 1 to 10 of 11 found in 60"
    assert [row["name"] for row in downloads("Download every figure")[1]] == found
    assert table(search(page, "Ranking", "u1 zz"), "Ranking")["count"] == "None of 60 rows found"


def test_lengths_sort_by_their_seconds(sixty, tmp_path):
    page = opened(sixty, page="jobs", tab="list")
    edit(page, table(page, "Jobs"), order="wait")
    assert column(page, "Jobs", "wait")[:2] == ["2.3 d", "5 min"]
    edit(page, table(page, "Jobs"), order="-wait")
    assert column(page, "Jobs", "wait")[:2] == ["30 s", "5 min"]
    assert page.query_params["order"] == "-wait"

    log = story(tmp_path / "a", "." * 12 + "D" * 9 + "." * 12 + "D" * 24 + "." * 12)
    page = opened(log, page="capacity")
    edit(page, table(page, "Events"), order="seconds")
    assert column(page, "Events", "seconds") == ["2.0 h", "45 min"]
    assert [end[11:] for end in column(page, "Events", "end")] == ["04:45", "01:45"]


def test_classes_sort_in_their_own_order(sixty):
    page = opened(sixty, page="jobs", by="size")
    edit(page, table(page, "Ranking"), order="size")
    largest = [int(size.split()[0].split("-")[-1]) for size in column(page, "Ranking", "size")]
    assert largest == sorted(largest) and len(largest) > 3


@pytest.mark.parametrize("order, first", [("usage", "60"), ("wait", "9"), ("junk", "60")])
def test_a_released_order_holds(sixty, order, first):
    assert column(opened(sixty, page="jobs", tab="list", order=order), "Jobs", "id")[0] == first


@pytest.mark.parametrize("change", ["search", "window", "filter"])
def test_any_page_can_be_reached_and_a_new_question_starts_at_the_top(sixty, change):
    page = opened(sixty, page="jobs")
    edit(page, table(page, "Ranking"), page=3)
    assert column(page, "Ranking", "user")[0] == "u40"
    assert table(page.run(), "Ranking")["page"] == 3
    if change == "search":
        search(page, "Ranking", "u")
    elif change == "window":
        edit(page, *components(page, "window"), to="2024-03-01 08:30")
    else:
        page.multiselect("graph_users").set_value([f"u{n}" for n in range(1, 51)]).run()
    assert table(page, "Ranking")["page"] == 1
    assert table(edit(page, table(page, "Ranking"), page=99), "Ranking")["page"] in (5, 6)


def test_the_job_table_pages_through_every_job_once_and_downloads_in_that_order(sixty, downloads):
    page, seen = opened(sixty, page="jobs", tab="list", order="name"), []
    for number in (1, 2, 3):
        seen += column(edit(page, table(page, "Jobs"), page=number), "Jobs", "id")
    assert seen == [str(n) for n in (*range(2, 61, 2), *range(1, 61, 2))]
    assert [job["id"] for job in downloads("Download jobs")[1]] == seen


def test_raw_samples_show_their_source_and_nothing_that_was_never_logged(tmp_path, downloads):
    lines = steady("2024-03-01", 300, pairs="cpu_used=50, cpu_total=100")
    lines[250] = lines[250].replace("=50", "=97")
    page = opened(write(tmp_path / "a.log", *lines))
    page.session_state["graph_data"] = True
    charted = page.run() and downloads("Download CSV")[0]
    page.session_state["graph_data"], page.session_state["graph_rows"] = True, "Raw samples"
    page.run()
    assert list(rows(page)[0]) == ["time", "file", "line", "cpu_used", "cpu_total", "cpu_percent"]
    page.session_state["graph_data"] = True
    assert rows(edit(page, table(page), order="cpu_used"))[0]["line"] == 251
    page.session_state["graph_data"] = True
    assert column(search(page, "Raw samples", "03-01 20:50"), 0, "cpu_used") == [97]
    name, found = downloads("Download CSV")
    assert [row["line"] for row in found] == ["251"] and name != charted


@pytest.fixture
def week(tmp_path):
    return sacct(
        tmp_path / "jobs",
        "JobID|JobName|State|Submit|Start|End|NCPUS",
        "12|old|COMPLETED|2024-02-20T00:00:00|2024-02-20T00:00:00|2024-02-20T01:00:00|1",
        "13_4|task|COMPLETED|2024-02-20T00:00:00|2024-02-20T00:00:00|2024-02-20T01:00:00|1",
        "112|big|COMPLETED|@08:00|@08:00|@09:00|64",
        "200|run12|COMPLETED|@08:00|@08:00|@09:00|8",
        "300|queued|PENDING|@08:30|Unknown|Unknown|4",
    )


@pytest.mark.parametrize(
    "words, ids",
    [
        ("12", ["12", "112", "200"]),  # its own id first, though outside the window and smallest
        ("12.batch", ["12"]),
        ("13", ["13_4"]),
        ("300", ["300"]),
        ("QUEUED", ["300"]),
        ("big completed", ["112"]),
    ],
)
def test_the_job_search_is_at_the_top_and_finds_a_job_wherever_it_is(week, words, ids):
    page = opened(week, page="jobs", period="1d")
    assert page.text_input[0].label == "Search jobs"
    assert column(search(page, "jobs", words), 0, "id") == ids
    assert not page.metric  # so the jobs stand right under the search


def test_a_name_outside_the_window_is_one_click_away(week):
    page = opened(week, page="jobs", period="1d", search="old")
    assert "No job matches in this window" in said(page)
    (button,) = (each for each in page.button if each.label == "Show 1 job from other times")
    assert column(button.click().run(), 0, "id") == ["12"]


def test_a_pbs_id_with_its_server():
    page = opened(real_data("scheduler/pbs/casper"), page="jobs", search="1173212.casper-pbs")
    assert column(page, 0, "id") == ["1173212"]


def test_a_click_that_names_no_row_of_the_page_opens_nothing(week):
    page = opened(week, page="jobs", tab="list")
    jobs = table(page, "Jobs")
    edit(page, jobs, picked=["/etc/hostname", 1], order={"a": 1})
    assert page.query_params["page"] == "jobs"
    edit(page, jobs, picked=jobs["rows"][0]["id"])
    assert page.code[-1].value.startswith("112|big|")


def test_the_list_of_sessions_agrees_with_the_tile_and_a_click_opens_one(tmp_path):
    names = [f"rp.session.login.bob.019676.000{n}" for n in (1, 2)]
    for name, cores in zip(names, (1, 2), strict=True):
        write_session(tmp_path, name, T0, [Pilot(4, 0, 0, [Task(cores, 0, 10)] * 2)])
    for profile in (tmp_path / names[0]).rglob("*.prof"):  # one task's stop is lost
        lines = profile.read_text().splitlines(keepends=True)
        stops = re.compile(r"task\.000001,(\w+_OUTPUT_PENDING|DONE)")
        profile.write_text("".join(line for line in lines if not stops.search(line)))
    page = opened(tmp_path, page="pilots", session=names[1])
    place = column(page, "Sessions", "session").index(names[0])
    listed, sessions = column(page, "Sessions", "utilization")[place], table(page, "Sessions")
    edit(page, sessions, picked=sessions["rows"][place]["id"])
    assert page.query_params["session"] == names[0]
    assert listed.startswith("≥ ") and tiles(page)["Core utilization"] == listed
