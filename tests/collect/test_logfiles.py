import errno
import fcntl
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from clusteruse.collect.logfiles import append_line
from logparse.unfinished import MARK

OLD = "2025-01-01 00:00, cpu_used=120, cpu_total=640"
NEW = "2025-01-01 00:10, cpu_used=130, cpu_total=640"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "day.log"


@pytest.mark.parametrize(
    ("existing", "ending"),
    [
        ("", ""),
        (f"{OLD}\n", ""),
        (f"{OLD}\n{OLD}", "\n"),
        (f"{OLD}\r\n# note\r\n\r\n{OLD}", "\n"),
        (f"{OLD}\n# note", "\n"),
        (f"{OLD}\n  ", "\n"),
        (f"{OLD}, cpu_percent=18.75%", "\n"),
        (OLD, MARK + "\n"),
        pytest.param(f"{OLD}\n" * 3000 + OLD[:-1], MARK + "\n", id="long file"),
    ],
)
def test_how_the_last_line_is_closed(log, existing, ending):
    log.write_bytes(existing.encode())
    append_line(log, NEW, 1)
    assert log.read_bytes().decode() == f"{existing}{ending}{NEW}\n"


def test_a_line_cut_anywhere_is_marked(log):
    for length in range(1, len(OLD)):
        log.write_text(f"{OLD}\n{OLD[:length]}")
        append_line(log, NEW, 1)
        assert log.read_text().splitlines() == [OLD, OLD[:length] + MARK, NEW]


def test_many_writers_with_short_writes_keep_lines_whole(log, monkeypatch):
    write = os.write
    monkeypatch.setattr(os, "write", lambda descriptor, data: write(descriptor, data[:3]))
    lines = [f"{NEW}, number={number}" for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda line: append_line(log, line, 60), lines))
    assert sorted(log.read_text().splitlines()) == sorted(lines)


def test_a_lock_that_is_never_released_is_an_error(log):
    with open(log, "w") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        with pytest.raises(OSError, match="locked"):
            append_line(log, NEW, 0.05)
    assert log.read_text() == ""


def test_a_file_system_without_locks_still_gets_the_line(log, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", refuse)
    append_line(log, NEW, 1)
    assert log.read_text() == NEW + "\n"
