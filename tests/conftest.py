import gc

import pytest
from hypothesis import settings

from tests.support.archive import make_archive
from tests.support.browser import chromium, find_chromium
from tests.support.needs import need
from tests.support.pilots import SESSION, sessions, write

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """Tests that share something costly go to one worker, so that it is built once."""
    for item in items:
        if item.get_closest_marker("slurm"):
            item.add_marker(pytest.mark.xdist_group("slurm"))
        elif "full_archive" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("archive"))


def pytest_collection_finish():
    """A site collects garbage after it reads, and need not walk all of the tests each time."""
    gc.freeze()


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's cache, or a checkout's clusteruse.toml."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("CLUSTERUSE_CACHE", str(folder))
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
    return folder


@pytest.fixture(scope="session")
def browser():
    """One for each worker, since Playwright cannot be started twice on a thread."""
    need(find_chromium(), "Chromium on PATH, or named in CHROMIUM")
    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def full_archive(tmp_path_factory):
    return make_archive(tmp_path_factory.mktemp("full") / "archive")


@pytest.fixture
def stat(tmp_path, capsys):
    """Writes a session's files, and gives what `pilots stat` says of them."""

    def figures(files):
        (session,) = sessions(capsys, "stat", write(tmp_path / SESSION, files))
        return session

    return figures
