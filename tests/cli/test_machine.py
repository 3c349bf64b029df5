"""Full disks, closed pipes, signals, small limits and old locales, each on a real process."""

import errno
import io
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import threading
from subprocess import DEVNULL, PIPE

import polars as pl
import pytest

from clusteruse.cli import ulimits
from clusteruse.cli.saving import output_file
from clusteruse.render import files
from tests.support.logs import cli, steady, write
from tests.support.needs import ROOT, need

pytestmark = pytest.mark.slow

SAMPLE = ROOT / "log" / "sample"
LOG, JOBS = SAMPLE / "synthetic-snapshots.log", SAMPLE / "jobs" / "synthetic-sacct.log"
FULL = "clusteruse: cannot write standard output: No space left on device\n"
MB = 1 << 20
# `ulimit -u` does not hold for root. The capability lets this user reach Python and the files.
ANOTHER_USER = (
    *("setpriv", f"--reuid={50_000 + os.getpid() % 10_000}"),
    *("--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
)


def start(*words, limits=None, env=None, before="", via=(), **options):
    """`before` is Python that runs in the command's process first."""

    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        for kind, most in (limits or {}).items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (most, most))

    program = f"{before}\nfrom clusteruse.cli import main\nmain()"
    return subprocess.Popen(
        [*via, sys.executable, "-B", "-c", program, *map(str, words)],
        env=os.environ | {"PYTHONUNBUFFERED": "1"} | (env or {}),
        preexec_fn=prepare,
        **{"stdout": PIPE, "stderr": PIPE} | options,
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=60)
    finally:
        process.kill()
    return process.returncode, out, (err or b"").decode()


def run(*words, **options):
    return finish(start(*words, **options))


def shell(redirection):
    return "sh", "-c", f'exec "$@" {redirection}', "sh"


@pytest.fixture
def hour(tmp_path):
    """50 core-hours, and one line to warn of."""
    return write(tmp_path / "logs" / "a.log", *steady("2024-03-01", 12), "junk")


@pytest.fixture
def old(tmp_path):
    return write(tmp_path / "out" / "usage", "old")


def is_untouched(old):
    return os.listdir(old.parent) == [old.name] and old.read_text() == "old\n"


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize("unbuffered", ["1", ""])
@pytest.mark.parametrize("words", [("export", "--format=parquet", LOG), ("--help",)])
def test_a_full_disk(words, unbuffered):
    done = run(*words, via=shell(">/dev/full"), env={"PYTHONUNBUFFERED": unbuffered})
    assert done == (2, b"", FULL)


@pytest.mark.parametrize(
    "words",
    [
        ("export", "--format=json", LOG),
        ("jobs", "--list", "--json", JOBS),
        ("report", "-o-", LOG),
        ("summary", LOG),
    ],
)
def test_a_write_that_is_cut_short(words):
    code, _, err = run(*words, via=shell(">out"), limits={"FSIZE": 100})
    assert (code, err) == (2, "clusteruse: cannot write standard output: File too large\n")


@pytest.mark.parametrize(
    "words", [("export", "--format=parquet", "-o/dev/stdout", LOG), ("check", LOG), ("--help",)]
)
def test_a_closed_pipe_is_quiet(words, closed_pipe):
    assert run(*words, stdout=closed_pipe) == (141, None, "")


def test_a_pipe_that_does_not_block_gets_everything(tmp_path):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    log = write(tmp_path / "a.log", *steady("2024-03-01", 20_000))
    process = start("export", log, stdout=writing)
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert len(pipe.readlines()) == 20_001
    assert finish(process)[0] == 0


def test_ctrl_c_ends_a_wait_for_the_reader(tmp_path):
    process = start("export", write(tmp_path / "a.log", *steady("2024-03-01", 20_000)))
    process.stdout.read(1000)
    process.send_signal(signal.SIGINT)
    try:
        assert process.wait(60) == 130
    finally:
        finish(process)


def test_closed_stdout_fails_only_a_command_that_prints(old):
    failed = (2, b"", "clusteruse: cannot write standard output: Bad file descriptor\n")
    assert run("--version", via=shell(">&-")) == failed
    assert run("export", LOG, "-o", old, via=shell(">&- <&-"))[0] == 0
    assert old.read_text().startswith("time,")


@pytest.mark.parametrize(("redirection", "expected"), [("2>/dev/full", 2), ("2>&-", 0)])
def test_a_failing_stderr_spares_the_output(hour, redirection, expected):
    code, out, _ = run("export", hour, via=shell(redirection))
    assert (code, len(out.splitlines())) == (expected, 13)


def test_status_is_unknown_when_it_cannot_print(hour, closed_pipe):
    assert run("status", hour, via=shell(">/dev/full")) == (3, b"", FULL)
    assert run("status", hour, stdout=closed_pipe)[0] == 3
    assert run("status", "--nonsense", via=shell(">/dev/full 2>&1"))[0] == 3


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_file_that_cannot_be_finished_leaves_the_old_one(old, kind):
    code, _, err = run("export", LOG, "--format", kind, "-o", old, limits={"FSIZE": 100})
    assert (code, err) == (2, f"clusteruse: cannot write {old}: File too large\n")
    assert is_untouched(old)


PAUSE_IN_WRITING = """
import time
from clusteruse.cli import ulimits
fit = ulimits.fit_threads
def pause(table, kind, out):
    out.write(b"half")
    print("writing")
    time.sleep(60)
def fit_and_patch():
    fit()
    from clusteruse.render import files
    files.write_table = pause
ulimits.fit_threads = fit_and_patch
"""


@pytest.mark.parametrize(
    ("stop", "limits"),
    [(signal.SIGINT, {}), (signal.SIGTERM, {}), (signal.SIGHUP, {"AS": 4096 * MB})],
)
def test_a_signal_while_writing_leaves_the_old_file(old, stop, limits):
    before = f"import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL){PAUSE_IN_WRITING}"
    process = start("export", LOG, "-o", old, before=before, limits=limits)
    assert process.stdout.readline() == b"writing\n" and len(os.listdir(old.parent)) == 2
    process.send_signal(stop)
    assert finish(process) == (128 + stop, b"", "")
    assert is_untouched(old)


def test_a_signal_while_exporting_ranks_leaves_no_folder(old):
    words = ("ranks", "compute_op_sum", SAMPLE / "ranks", "--export=csv", "-o", old.parent)
    process = start(*words, before=PAUSE_IN_WRITING)
    assert process.stdout.readline() == b"writing\n"
    process.terminate()
    assert finish(process)[0] == 143 and is_untouched(old)


def test_a_replaced_file_keeps_its_mode_and_its_links(tmp_path):
    file, link = write(tmp_path / ("n" * 255), "old"), tmp_path / "link"
    file.chmod(0o640)
    link.symlink_to(file)
    with output_file(link) as out:
        out.write(b"new")
        assert file.read_text() == "old\n"
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o640)


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_a_table_raises_the_error_of_its_file(kind):
    with open("/dev/full", "wb", buffering=0) as full, pytest.raises(OSError) as raised:
        files.write_table(pl.DataFrame({"n": range(100_000)}), kind, full)
    assert raised.value.errno == errno.ENOSPC


@pytest.mark.parametrize(("rows", "text"), [(0, b"n\n"), (5, b"n\n0\n1\n2\n3\n4\n")])
def test_csv_written_in_parts_has_one_header(monkeypatch, rows, text):
    monkeypatch.setattr(files, "_ROWS_AT_ONCE", 2)
    files.write_table(pl.DataFrame({"n": range(rows)}), "csv", out := io.BytesIO())
    assert out.getvalue() == text


@pytest.fixture
def another_user():
    works = shutil.which("setpriv") and not subprocess.call([*ANOTHER_USER, "true"], stderr=DEVNULL)
    need(works, "root and setpriv, to run as another user")
    return ANOTHER_USER


@pytest.mark.parametrize(("most", "busy"), [(256, 0), (15, 0), (256, 230)])
def test_few_threads_are_enough(hour, another_user, most, busy):
    """`busy` threads of the same user count against the limit, as on a login node."""
    hold = f"import threading as t\nfor _ in range({busy}): t.Timer(60, int).start()"
    options = {"limits": {"NPROC": most}, "env": {"POLARS_MAX_THREADS": "128"}}
    code, out, _ = run("summary", "--json", hour, via=another_user, before=hold, **options)
    assert code == 0 and b'"core_hours": 50' in out


def test_too_few_threads_are_named(hour, another_user):
    done = run("status", hour, via=another_user, limits={"NPROC": 8})
    assert done == (3, b"CLUSTERUSE UNKNOWN - ulimit -u 8 leaves too few threads to run\n", "")


@pytest.mark.parametrize(
    ("limits", "named"),
    [
        ({"NOFILE": 8}, "ulimit -n 8"),
        ({"AS": 100 * MB}, "ulimit -v 102400"),
        ({"AS": 230 * MB}, "ulimit -v 235520"),
        ({"DATA": 64 * MB}, "ulimit -d 65536"),
    ],
)
def test_a_small_limit_is_named_in_one_line(limits, named):
    code, out, err = run("report", "-o-", LOG, limits=limits)
    assert (code, out, err.count("\n")) == (2, b"", 1) and named in err


def test_many_threads_fit_under_a_memory_limit(hour):
    code, out, _ = run("check", hour, limits={"AS": 800 * MB}, env={"POLARS_MAX_THREADS": "256"})
    assert code == 1 and b"12 kept" in out


@pytest.mark.parametrize("ending", ["os.abort()", "os._exit(1)"])  # as Polars and OpenBLAS do
def test_status_is_unknown_when_native_code_ends_it(hour, ending):
    load = f"lambda _: (os.write(2, b'noise'), {ending})"
    before = f"import os, clusteruse.cli.options as options; options.load = {load}"
    code, out, err = run("status", hour, before=before, limits={"AS": 4096 * MB, "CORE": 0})
    assert (code, err) == (3, "")
    assert re.fullmatch(rb"CLUSTERUSE UNKNOWN - ended early .* ulimit -v 4194304\n", out)


def test_a_thread_that_cannot_start_is_no_fault_in_clusteruse(hour, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    code, _, err = cli("summary", hour)
    assert code == 2 and err.startswith("clusteruse: cannot start a thread")


@pytest.mark.parametrize(("line", "top"), [("0::", ""), ("8:pids:", "/pids")])
def test_each_cgroup_above_the_process_counts(tmp_path, line, top):
    own = write(tmp_path / "cgroup", "4:memory:/other", f"{line}/users/ana/shell")
    for folder, most, used in [("", 900, 880), ("/ana", "max", 9), ("/ana/shell", 64, 4)]:
        write(tmp_path / f".{top}/users{folder}/pids.max", most)
        write(tmp_path / f".{top}/users{folder}/pids.current", used)
    assert list(ulimits._cgroup_limits(str(own), str(tmp_path))) == [
        (f"pids.max 900 of {tmp_path}{top}/users", 20),
        (f"pids.max 64 of {tmp_path}{top}/users/ana/shell", 60),
    ]


LATIN_1 = {"PYTHONIOENCODING": "latin-1"}  # what such a locale comes to, without installing one
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture
def names(tmp_path):
    times = "2024-03-01T00:00:00|2024-03-01T01:00:00"
    text = f"JobID|User|Start|End|NCPUS\n1|张伟|{times}|8\n2|zoë|{times}|4\n"
    (tmp_path / "sacct").write_bytes(text.encode())
    return tmp_path / "sacct"


def test_latin_1_gives_the_table(names):
    code, out, _ = run("jobs", "--by=user", names, env=LATIN_1)
    first, second = (
        row for row in out.splitlines() if row.startswith((b"\\u5f20\\u4f1f", b"zo\xeb"))
    )
    assert code == 0 and first.rindex(b" 8") == second.rindex(b" 4")


@pytest.mark.parametrize(
    ("flags", "env"),
    [(["--by=user"], ASCII), (["--list", "--csv"], LATIN_1), (["--list", "--json"], LATIN_1)],
)
def test_what_stays_utf_8(names, flags, env):
    code, out, _ = run("jobs", *flags, names, env=env)
    assert code == 0 and "张伟" in out.decode()


def test_a_path_that_the_locale_cannot_spell(tmp_path):
    (tmp_path / "site.toml").write_bytes('logs = ["日志"]'.encode())
    code, _, err = run("summary", "--config", tmp_path / "site.toml", env=ASCII)
    assert code == 2 and err.endswith("日志'; set LC_ALL=C.UTF-8\n")
