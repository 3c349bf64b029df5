"""`clusteruse status`. The machine has ten nodes of ten cores."""

import re
import subprocess

import pytest

from tests.support.browser import CLUSTERUSE
from tests.support.logs import cli, write
from tests.support.needs import ROOT
from tests.web.service.site import blocks, recent

STATES = ["OK", "WARNING", "CRITICAL", "UNKNOWN"]
NUMBER = r"\d+(\.\d+)?"
PERFORMANCE = rf"( [a-z_]+=({NUMBER}[s%]|U)(;({NUMBER})?){{3,4}}){{5}}"
SILENT = "jobs_running=0, nodes_running=0, nodes_offline=0, nodes_total=0, cpu_used=, cpu_total="


def machine(running=9, offline=0, queued=0):
    return (
        f"jobs_queued={queued}, nodes_running={running}, nodes_offline={offline}, nodes_total=10, "
        f"cpu_used={10 * running}, cpu_total=100"
    )


CALM = [machine()] * 20


def run(*arguments):
    code, out, err = cli("status", *arguments)
    rest = "" if code == 3 else rf" \|{PERFORMANCE}"
    assert re.fullmatch(rf"CLUSTERUSE {STATES[code]} - [^|;\n]+{rest}\n", out), out
    assert err == ""
    return STATES[code], out


@pytest.fixture
def status(tmp_path):
    def check(samples, *flags, **when):
        return run(write(tmp_path / "a.log", *recent(*samples, **when)), *flags)

    return check


def test_the_line_is_the_one_in_the_docs(status):
    _, line = status([f"cluster=Lengau, {machine(6, 2)}"] * 3)
    assert re.sub(r"age=1[23]\ds", "age=120s", line) == blocks("console")[0].partition("\n")[2]


@pytest.mark.parametrize(
    ("age", "minutes", "flags", "state"),
    [
        (14, 5, [], "OK"),
        (16, 5, [], "WARNING"),
        (61, 5, [], "CRITICAL"),
        (179, 60, [], "OK"),  # under three intervals
        (181, 60, [], "WARNING"),
        (361, 60, [], "CRITICAL"),
        (11, 5, ["--stale-critical=10m"], "CRITICAL"),
        (9, 5, ["--stale-critical=10m"], "OK"),
        (119, 5, ["--stale-warning=2h"], "OK"),
        (121, 5, ["--stale-warning=2h", "--stale-critical=1d"], "WARNING"),
    ],
)
def test_stale_logs(status, age, minutes, flags, state):
    assert status(CALM, *flags, age=age, minutes=minutes)[0] == state


@pytest.mark.parametrize(("silent", "state"), [(1, "OK"), (4, "WARNING"), (13, "CRITICAL")])
def test_a_scheduler_that_does_not_answer(status, silent, state):
    found, line = status(CALM + [SILENT] * silent)
    assert found == state
    assert f"no answer from the scheduler for {5 * silent} minutes" in line
    assert f" no_answer={300 * silent}s;" in line
    assert " offline=0%;" in line and " used=U;" in line


def test_a_scheduler_that_never_answered(status):
    state, line = status([SILENT])
    assert (state, "offline=U" in line, "idle_with_queue=U" in line) == ("WARNING", True, True)


@pytest.mark.parametrize(
    ("offline", "flags", "state", "percent"),
    [
        ([1, 1, 1], [], "OK", 10),
        ([0, 2, 2], [], "WARNING", 20),
        ([0, 3, 3], [], "CRITICAL", 30),
        ([0, 0, 5], [], "OK", 0),  # one odd sample raises nothing
        ([5, 5, 0], [], "CRITICAL", 50),  # and clears nothing
        ([1, 1, 1], ["--offline-warning=0"], "WARNING", 10),
        ([3, 3, 3], ["--offline-critical=40%"], "WARNING", 30),
        ([3, 3, 3], ["--offline-warning=35"], "OK", 30),
        ([9, 9, 9], [], "CRITICAL", 50),  # five of the nine still run jobs
    ],
)
def test_offline_nodes(status, offline, flags, state, percent):
    found, line = status(CALM + [machine(5, n) for n in offline], *flags)
    assert (found, f" offline={percent}%;" in line) == (state, True)


def test_cores_stand_in_where_nodes_are_not_logged(status):
    assert "30% of cores offline" in status(["cpu_used=5, cpu_total=100, cpu_offline=30"])[1]


@pytest.mark.parametrize(
    ("lately", "flags", "state", "percent"),
    [
        ([machine(4)] * 12, [], "OK", 0),  # nobody waits
        ([machine(7, queued=1)] * 12, [], "WARNING", 30),
        ([machine(4, queued=1)] * 7, [], "CRITICAL", 60),  # most of the hour
        ([machine(4, queued=1)] * 6, [], "OK", 0),
        ([f"{machine(4, queued=1)}, cpu_queued=8"] * 12, [], "OK", 8),
        ([machine(4, queued=1)] * 12, ["--idle-critical=100"], "WARNING", 60),
        ([machine(9, queued=1)] * 12, ["--idle-warning=7.5"], "WARNING", 10),
    ],
)
def test_idle_cores_while_jobs_queue(status, lately, flags, state, percent):
    found, line = status(CALM + lately, *flags)
    assert (found, f" idle_with_queue={percent}%;" in line) == (state, True)


def test_the_event_settings_move_the_defaults(status, tmp_path):
    settings = ["[events]", "outage_percent = 5", "idle_with_queue_percent = 40"]
    state, line = status([machine(9, 1)], "--config", write(tmp_path / "site.toml", *settings))
    assert state == "CRITICAL"
    assert "offline=10%;5;5;" in line and "idle_with_queue=0%;40;80;" in line


def test_a_sample_from_the_future_hides_nothing(status, tmp_path):
    state, line = status([machine()], age=-180)
    assert (state, "dated 3 hours ahead" in line) == ("WARNING", True)
    write(tmp_path / "b.log", *recent(*CALM, age=120))
    state, line = run(tmp_path)
    assert (state, "newest sample 2 hours old" in line) == ("CRITICAL", True)


def test_one_cluster_or_queue_at_a_time(tmp_path):
    names = {"cluster=a": 0, "cluster=a, queue=gpu": 2, "cluster=b": 3}
    lines = [recent(f"{name}, {machine(5, offline)}")[0] for name, offline in names.items()]
    log = write(tmp_path / "a.log", *lines)
    asked = [["--cluster=a"], ["--cluster=a", "--queue=gpu"], ["--cluster=b"], []]
    assert [run(log, *flags)[0] for flags in asked] == STATES


def test_a_name_cannot_break_the_line(status, tmp_path):
    config = write(tmp_path / "site.toml", r'cluster = "a|b=1;\n\u001b' + "x" * 5000 + '"')
    _, line = status(CALM, "--config", config)
    assert line.startswith(r"CLUSTERUSE OK - a/b=1,\n\x1bxxx") and len(line) < 1024


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "No logs found"),
        (["a|b\nc"], "No logs found"),
        (["--bogus"], "--bogus"),
        (["--cluster"], "requires an argument"),
        (["--config=absent.toml"], "absent.toml"),
        (["--stale-warning=soon"], "not a time span"),
        (["--idle-warning=nan"], "no percentage"),
        (["--offline-critical=101"], "no percentage"),
        (["--idle-warning=9", "--idle-critical=8"], "is above"),
        ([ROOT / "log/sample/jobs/synthetic-pbs.log"], "has no snapshots"),
    ],
)
def test_every_failure_is_unknown(arguments, said):
    state, line = run(*arguments)
    assert (state, said in line) == ("UNKNOWN", True)


def test_so_is_a_fault_of_our_own(status, monkeypatch):
    monkeypatch.setattr("clusteruse.questions.status.split", lambda _: 1 / 0)
    assert "UNKNOWN - internal error: ZeroDivisionError" in status(CALM)[1]


def test_the_process_exits_with_the_state():
    done = subprocess.run([*CLUSTERUSE, "status", "--bogus"], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout[:18], done.stderr) == (3, b"CLUSTERUSE UNKNOWN", b"")
