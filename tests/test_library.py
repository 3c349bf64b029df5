"""`clusteruse.open`, as a notebook uses it."""

import subprocess
import sys
from datetime import date

import pytest

import clusteruse
from tests.support.explore import ROWS, four_jobs
from tests.support.logs import steady, write
from tests.support.needs import ROOT


@pytest.fixture
def site(tmp_path):
    four_jobs(tmp_path / "jobs.sacct")
    write(tmp_path / "usage.log", *steady("2024-01-31 23:00", 24))
    return clusteruse.open(tmp_path)


def test_a_question(site):
    answer = site.query(["core_hours"], by=["qos"], where={"account": "bio"}, period="1y")
    assert answer.frame.rows() == [("normal", 32), ("high", 4)]
    assert answer.total == {"core_hours": 36}
    assert isinstance(answer, clusteruse.Answer)


@pytest.mark.parametrize(
    ("arguments", "hours"),
    [
        ({"where": {"name": "a,b"}}, 4),
        ({"where": {"reservation": None}}, 36),
        ({"where": {"exit_code": 1, "user": ["ana", "ben"]}}, 4),
        ({"where": {"day": date(2024, 1, 31)}}, 16),
        ({"exclude": {"user": "ana"}}, 4),
        ({"start": date(2024, 1, 1), "end": date(2024, 1, 31)}, 16),
        ({"month": "2024-02"}, 24),
    ],
)
def test_filters_and_windows(site, arguments, hours):
    assert site.query("core_hours", **arguments).total == {"core_hours": hours}


def test_jobs_and_samples_are_frames(site):
    assert site.jobs(where={"user": "ana"}, month="2024-02")["id", "qos"].rows() == [
        ("1", "normal"),
        ("3", "normal"),
    ]
    assert site.samples(month="2024-01")["cpu_used"].to_list() == [50] * 12
    assert site.samples("1h", start="2024-02-01", end="2024-02-01 01:00")["cpu_used"].to_list() == [
        50
    ]


def test_each_call_sees_what_was_added(site, tmp_path):
    assert site.query("jobs").total == {"jobs": 2}
    with (tmp_path / "jobs.sacct").open("a") as log:
        log.write(f"9{ROWS[0]}\n")
    assert site.query("jobs").total == {"jobs": 3}


def test_mistakes_are_input_errors(site, tmp_path):
    with pytest.raises(clusteruse.InputError, match="Did you mean 'qos'"):
        site.query(by="qs")
    with pytest.raises(clusteruse.InputError, match="'2y' is none of"):
        site.jobs(period="2y")
    with pytest.raises(clusteruse.InputError, match="lacks a value"):
        site.query(where={"user": []})
    with pytest.raises(clusteruse.InputError, match="no such file"):
        clusteruse.open(tmp_path / "absent")


def test_an_answer_shows_as_a_table_in_which_log_text_is_text(tmp_path):
    row = "1|2|2024-03-01T08:00:00|2024-03-01T09:00:00|<b>\x1b[2J"
    site = clusteruse.open(write(tmp_path / "jobs.sacct", "JobID|NCPUS|Start|End|JobName", row))
    answer = site.query("core_hours", by="name")
    assert repr(answer).splitlines()[1:] == [
        "Job name    Core-hours",
        "<b>\\x1b[2J           2",
        "Total                2",
    ]
    assert "&lt;b&gt;" in answer._repr_html_()
    assert "<b>" not in answer._repr_html_()


@pytest.mark.slow
def test_it_loads_no_streamlit_and_leaves_pythons_own_open_alone(tmp_path):
    script = f"""
import builtins, sys, clusteruse
from clusteruse import Answer, InputError, Logs
site = clusteruse.open({str(four_jobs(tmp_path / "jobs.sacct"))!r})
print(site.query("jobs").total, len(site.jobs()), {{"streamlit", "bokeh"}} & set(sys.modules))
from clusteruse import *
print(open is builtins.open)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert printed.stdout == "{'jobs': 2} 3 set()\nTrue\n"


@pytest.mark.slow
def test_the_example_notebook_runs(tmp_path, monkeypatch):
    import nbclient
    import nbformat
    from traitlets.config import Config

    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    book = nbformat.read(ROOT / "docs" / "example.ipynb", 4)
    nbformat.validate(book)
    nbclient.NotebookClient(
        book,
        timeout=60,
        resources={"metadata": {"path": ROOT / "docs"}},
        config=Config(KernelManager={"ip": "127.0.0.1"}),
    ).execute()
    shown = [out.data for cell in book.cells for out in cell.get("outputs", []) if "data" in out]
    assert len(shown) == sum(cell.cell_type == "code" for cell in book.cells)
    assert "Core-hours</th>" in shown[1]["text/html"]


def test_a_job_on_both_sides_of_an_hour_that_is_left_out_is_listed_once(site):
    listed = site.jobs(exclude={"hour": "2024-02-01 00:00"})
    assert listed["id", "core_hours", "gpu_hours"].rows() == [
        ("1", 24, 0),
        ("2", 4, 2),
        ("3", 0, 0),
    ]
