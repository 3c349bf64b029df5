"""Profiles of single jobs among the logs: found, kept apart, and never in a log's way."""

import gzip
import tarfile

import pytest

from clusteruse.settings import Settings
from clusteruse.site import Site
from tests.support.logs import cli, load, steady, write

SESSION = "rp.session.login.synthetic.020000.0000"
EVENT = "1700000000.1000000,advance,tmgr.0000,MainThread,task.000000,NEW,"
TRACE = '{"schemaVersion": 1, "distributedInfo": {"rank": 0}, "traceEvents": []}'


def names(found):
    return sorted(each.name for each in found)


def session_in(folder, name=SESSION):
    write(folder / name / "pmgr.0000.prof", EVENT)
    write(folder / name / "pilot.0000" / "agent.0.prof", EVENT)
    write(folder / name / "pilot.0000" / "agent.0.log", "1700000000.1 : agent : DEBUG : started")
    return folder / name


def test_profiles_beside_logs_are_neither_lines_nor_skipped_files(tmp_path):
    write(tmp_path / "usage.log", *steady("2025-03-01 00:00", 3))
    session_in(tmp_path / "runs")
    write(tmp_path / "runs" / f"{SESSION}.json", "{}")
    write(tmp_path / "train" / "a_ascend_pt" / "profiler_info_0.json", "{}")
    write(tmp_path / "train" / "PROF_1" / "device_0" / "info.json.0", "{}")
    write(tmp_path / "train" / "anything.txt", TRACE)
    (tmp_path / "train" / "packed").write_bytes(gzip.compress(TRACE.encode()))
    dataset = load(tmp_path)
    assert (dataset.counts["lines"], dataset.counts["kept"], dataset.skipped) == (3, 3, [])
    assert names(dataset.profiles._pilots) == [f"runs/{SESSION}", f"runs/{SESSION}.json"]
    assert names(dataset.profiles._ranks) == [
        f"train/{name}" for name in ("PROF_1", "a_ascend_pt", "anything.txt", "packed")
    ]


@pytest.mark.parametrize("folder", ["logs", "rp.session.notes", "PROF_smith"])
def test_a_folder_that_only_sounds_like_a_profile_keeps_its_logs(tmp_path, folder):
    write(tmp_path / folder / f"{folder}.prof", *steady("2025-03-01 00:00", 3))
    dataset = load(tmp_path)
    assert (dataset.counts["kept"], dataset.profiles._pilots, dataset.profiles._ranks) == (
        3,
        (),
        (),
    )


def test_an_archive_gives_its_logs_and_its_sessions_but_not_its_traces(tmp_path):
    inside = tmp_path / "inside"
    session_in(inside)
    write(inside / "usage.log", *steady("2025-03-01 00:00", 3))
    write(inside / "trace.json", TRACE)
    with tarfile.open(tmp_path / "all.tgz", "w:gz") as archive:
        archive.add(inside, "all")
    dataset = load(tmp_path / "all.tgz")
    assert (dataset.counts["lines"], names(dataset.profiles._pilots), dataset.profiles._ranks) == (
        3,
        ["all.tgz"],
        (),
    )
    assert dataset.skipped == [
        ("all.tgz/all/trace.json", "a rank's profile, which is read only outside an archive")
    ]


def test_a_session_that_grows_is_news_and_one_that_rests_is_not(tmp_path):
    agent = session_in(tmp_path) / "pilot.0000" / "agent.0.prof"
    store = Site(Settings(logs=(tmp_path,)))
    before = store.refresh()
    assert store.refresh() is before
    write(agent, EVENT, EVENT)
    assert store.refresh().profiles._pilots != before.profiles._pilots


def test_a_command_for_logs_names_the_one_for_profiles(tmp_path):
    session_in(tmp_path)
    write(tmp_path / "trace.json", TRACE)
    code, _, said = cli("summary", tmp_path)
    assert code == 2
    assert "run `clusteruse pilots`" in said and "run `clusteruse ranks`" in said
