import pytest

from clusteruse.demo.pilots import Pilot, Task, write_pilots, write_session
from clusteruse.questions.pilots.analysis import analyze, core_time, headline
from clusteruse.questions.pilots.timeline import Span, parse_span
from tests.support.logs import load
from tests.support.pilots import SESSION, T0, session_files, sessions, write


def timeline_at(folder):
    return analyze(load(folder).profiles.sessions(), SESSION).timeline(None)


def test_the_headline_and_the_core_time(tmp_path):
    timeline = timeline_at(write(tmp_path / SESSION, session_files()))
    figures = headline(timeline)
    assert figures.utilization == pytest.approx({"cores": 40, "gpus": 30})
    assert (figures.sizes, figures.ended) == ({"cores": 6, "gpus": 2}, {"failed": 1, "canceled": 0})
    assert (figures.core_hours, figures.first_wait) == (pytest.approx(500 / 3600), 20)
    assert core_time(timeline.usages).row(0) == pytest.approx(("Executing tasks", 200 / 3600, 40))


def test_many_tasks_are_grouped_until_few_start_in_the_window(tmp_path):
    # They start 0.02 s apart from second 161, and all run at once.
    write_session(tmp_path, SESSION, T0, [Pilot(2000, 0, 0, [Task(1, 0, 100)] * 2000)])
    timeline = timeline_at(tmp_path)
    whole = timeline.lanes(timeline.whole)
    assert (whole.tasks, whole.rows.height, whole.grouped) == (2000, 200, True)
    assert whole.rows["executing_from"][0] == pytest.approx(161_110, abs=1)
    near = timeline.lanes(Span(181.01, 182.01))
    assert (near.tasks, near.grouped, near.starting) == (50, False, True)
    assert near.rows["uid"][0] == "task.001000"


@pytest.mark.parametrize("text", ["", "5", "9,3", "nan,5", "1,2,3", "200,300", "a,b"])
def test_no_zoom(text):
    assert parse_span(text, Span(0, 100)) is None


def test_a_zoom_is_cut_to_the_session():
    assert parse_span("-inf,12.5", Span(0, 100)) == (0, 12.5)
    assert Span(12.345678, 12.9).text() == "12.346,12.9"


def test_the_demo_has_a_tail(tmp_path, capsys):
    write_pilots(tmp_path, T0)
    _, newest = sessions(capsys, "stat", tmp_path)
    assert newest["notes"] == newest["problems"] == []
    assert "went to the tail" in newest["pilots"][0]["summary"]
