import os

import pytest

from logparse.files.writing import atomic_write


@pytest.fixture
def old(tmp_path):
    file = tmp_path / "file"
    file.write_text("old")
    return file


def test_a_failed_write_leaves_the_old_file_and_nothing_else(old):
    with pytest.raises(KeyboardInterrupt), atomic_write(old) as out:
        out.write(b"half")
        raise KeyboardInterrupt
    assert (old.read_text(), os.listdir(old.parent)) == ("old", ["file"])


def test_without_overwrite_an_existing_file_stays(old):
    with pytest.raises(FileExistsError), atomic_write(old, overwrite=False) as out:
        out.write(b"new")
    assert (old.read_text(), os.listdir(old.parent)) == ("old", ["file"])


def test_a_staged_file_has_its_mode_from_the_start(old, tmp_path):
    (staging := tmp_path / "staging").mkdir()
    with atomic_write(old, mode=0o600, staging=staging) as out:
        out.write(b"new")
        (part,) = staging.glob("*.part")
        assert (part.stat().st_mode & 0o777, old.read_text()) == (0o600, "old")
    assert (old.read_text(), os.listdir(staging)) == ("new", [])
