"""What some tests need from the machine. Without it they skip; in CI they fail."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def real_data(relative):
    """A file of the real, public test data. It belongs to others and is not in the repository."""
    path = _data_folder() / relative
    need(path.exists(), f"the real data file {relative} (CLUSTERUSE_TEST_DATA)")
    return path


def stored_by_release(relative):
    """Files that an earlier release wrote. They are in `released`, beside the real data."""
    path = _data_folder().resolve().parent / "released" / relative
    need(path.exists(), f"the files that a release stored, in {path}")
    return path


def _data_folder():
    return Path(os.environ.get("CLUSTERUSE_TEST_DATA", ROOT.parent / "shared" / "data"))


def case(name):
    """A small synthetic input of this project's own."""
    return ROOT / "tests" / "cases" / name
