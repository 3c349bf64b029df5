import pytest

from clusteruse.demo.pilots import Pilot, Task, write_pilots, write_session
from clusteruse.questions.pilots import kept
from clusteruse.questions.pilots.shelf import Shelf
from clusteruse.questions.pilots.spans import Span, parse_span
from clusteruse.settings import Settings
from tests.support.pilots import SESSION, T0, session_files, sessions, write


def shelf_at(folder):
    return Shelf(Settings(logs=()), [folder])


def test_many_tasks_are_grouped_until_few_start_in_the_window(tmp_path):
    # They start 0.02 s apart from second 161, and all run at once.
    write_session(tmp_path, SESSION, T0, [Pilot(2000, 0, 0, [Task(1, 0, 100)] * 2000)])
    course = kept.opened(shelf_at(tmp_path), SESSION).course(None)
    whole = course.lanes(course.whole)
    assert (whole.tasks, whole.rows.height, whole.grouped) == (2000, 200, True)
    assert whole.rows["executing_from"][0] == pytest.approx(161_110, abs=1)
    near = course.lanes(Span(181.01, 182.01))
    assert (near.tasks, near.grouped, near.starting) == (50, False, True)
    assert near.rows["uid"][0] == "task.001000"


def test_a_session_is_read_again_only_once_it_has_changed(tmp_path):
    folder = write(tmp_path / SESSION, session_files())
    first = kept.opened(shelf_at(tmp_path), SESSION)
    assert kept.opened(shelf_at(tmp_path), SESSION) is first
    write(folder, {"more.prof": f"{T0 + 200},END,c,t,,,\n"})
    assert kept.opened(shelf_at(tmp_path), SESSION).course(None).whole == (0, 200)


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
