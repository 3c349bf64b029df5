"""A Dataset's profiles: what is cached, for how long, and for whom."""

import shutil

from clusteruse.dataset import Dataset
from clusteruse.questions.pilots.analysis import analyze, summaries
from clusteruse.settings import Settings
from clusteruse.site import Site
from clusteruse.windows import Clock
from tests.support import logs
from tests.support.pilots import SESSION, T0, session_files, write
from tests.support.ranks import trace


def test_a_session_is_read_again_only_once_it_has_changed(tmp_path):
    folder, site = write(tmp_path / SESSION, session_files()), Site(Settings(logs=(tmp_path,)))

    def analysis():
        return analyze(site.refresh().profiles.sessions(), SESSION)

    first = analysis()
    logs.write(tmp_path / "a.log", *logs.steady("2025-03-01", 3))
    assert analysis() is first
    write(folder, {"more.prof": f"{T0 + 200},END,c,t,,,\n"})
    index = site.refresh().profiles.sessions()
    assert summaries(index, [SESSION], Clock("UTC"))["span_s"].to_list() == [200]
    assert analysis().timeline(None).whole == (0, 200)


def test_a_result_outlasts_new_lines_and_belongs_to_one_site(tmp_path):
    trace(tmp_path / "run" / "a.json", 0)

    def result(site):
        profiles = site.refresh().profiles
        return profiles.run_recipes({"compute_op_sum": {}}, profiles.rank_jobs()["run"])

    site = Site(Settings(logs=(tmp_path,)))
    first = result(site)
    logs.write(tmp_path / "a.log", *logs.steady("2025-03-01", 3))
    assert result(site) is first
    assert result(Site(site.settings)) is not first


def test_a_dataset_of_profiles_masks_names_and_parses_no_logs(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "a key")
    write(tmp_path / SESSION, session_files())
    logs.write(tmp_path / "a.log", *logs.steady("2025-03-01", 3))
    dataset = Dataset.of_profiles(Settings(logs=(tmp_path,), anonymize=True))
    assert dataset.tables == {}
    (masked,) = dataset.profiles.sessions().ids
    assert masked.startswith("session-")
    assert logs.load(tmp_path, anonymize=True).profiles.sessions().ids == [masked]


def test_a_path_that_is_gone_is_named_only_if_the_user_gave_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "a key")
    folder = write(tmp_path / SESSION, session_files())
    listed = logs.load(tmp_path, anonymize=True)
    shutil.rmtree(folder)
    (fault,) = listed.profiles.sessions().faults
    assert "alice" not in fault.file
    given = Dataset.of_profiles(Settings(logs=(folder,), anonymize=True))
    assert [fault.file for fault in given.profiles.sessions().faults] == [str(folder)]
