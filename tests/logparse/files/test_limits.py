"""Input past a limit is refused by name, within 2 GB, and the good file beside it is read."""

import gzip
import io
import json
import os
import subprocess
import sys
import zipfile

import polars as pl
import pytest

from tests.support.logs import cli, steady, write

LINE = b"2024-03-02 00:00, cpu_used=1\n"
SACCT = b"JobID|Start|End|NCPUS|JobName\n1|2024-03-01T10:00:00|2024-03-01T11:00:00|4|fit\n"
MB = 1 << 20


def bomb(filler, megabytes=2000):
    return gzip.compress(LINE) + gzip.compress(filler * (10 * MB // len(filler))) * (
        megabytes // 10
    )


def nested(layers):
    content = LINE
    for _ in range(layers):
        out = io.BytesIO()
        with zipfile.ZipFile(out, "w") as archive:
            archive.writestr("inner", content)
        content = out.getvalue()
    return content


def parquet_bomb():
    out = io.BytesIO()
    rows = pl.select(time=pl.repeat(1709251200, 20_000_000, dtype=pl.Int32), cpu_used=1)
    rows.write_parquet(out, row_group_size=5_000_000)
    return out.getvalue()


def capped(*arguments):
    """With 2 GB of address space. Each thread's stack counts, so their number is fixed."""
    limit = ["sh", "-c", 'ulimit -v 2000000; exec "$@"', "sh"]
    command = [*limit, sys.executable, "-m", "clusteruse", *arguments]
    environment = os.environ | {"POLARS_MAX_THREADS": "2"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


CASES = {
    "one endless line": (lambda: LINE + b"x" * (300 * MB), "longer than 65,536 bytes"),
    "a bomb of zeros": (lambda: bomb(b"\0"), "unpacks to over"),
    "a bomb of lines": (lambda: bomb(LINE), "unpacks to over"),
    "a bomb of newlines": (lambda: bomb(b"\n"), "unpacks to over"),
    "a bomb of junk": (lambda: bomb(b"x\n"), "refused"),
    "a bomb in a bomb": (lambda: gzip.compress(bomb(LINE, 20_000)), "unpacks to over"),
    "a bomb of Parquet": (parquet_bomb, "too many rows"),
    "junk on every line": (lambda: LINE + b"x\n" * (50 * MB), "over 1,000,000 faults"),
    "junk after a sacct header": (lambda: SACCT + b"x\n" * (3 * MB), "over 1,000,000 faults"),
    "rows cut short": (lambda: SACCT + b"2|2024-03-01T10:00:00\n" * (3 * MB), "over 1,000,000"),
    "deep nesting": (lambda: nested(50), "more than 4 layers"),
    "a new key a line": (
        lambda: b"".join(LINE[:-1] + b", key%d=1\n" % n for n in range(300_000)),
        "more than 200 distinct keys",
    ),
    "a line of keys": (
        lambda: LINE[:-1] + b"".join(b" k%d=1" % n for n in range(5000)) + b"\n",
        "more than 200 keys",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_refused(tmp_path, case):
    make, message = CASES[case]
    write(tmp_path / "good.log", *steady("2024-03-01", 12))
    (tmp_path / "bad").write_bytes(make())
    result = capped("summary", "--json", tmp_path, "--to=2024-03-01")
    os.remove(tmp_path / "bad")
    assert json.loads(result.stdout)["core_hours"] == 50
    assert "first bad" in result.stderr and message in result.stderr


@pytest.mark.slow
def test_the_full_archive_fits_under_the_cap(full_archive):
    assert json.loads(capped("summary", "--json", full_archive.folder).stdout)["samples"] == 908_833


def test_nesting_up_to_the_limit_is_read(tmp_path):
    (tmp_path / "a").write_bytes(nested(4))
    assert "1 kept" in cli("check", tmp_path).out


@pytest.mark.slow
def test_too_many_keys_among_many_files(tmp_path):
    for n in range(250):
        write(tmp_path / f"{n:03}.log", f"2024-03-01 00:00, cpu_used=1, key{n}=1")
    code, _, err = cli("summary", tmp_path)
    assert code == 2 and "more than 200 distinct keys, counting up to 199.log" in err
