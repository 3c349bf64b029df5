"""`clusteruse collect` as its own process, against stand-in scheduler commands."""

import os
import re
import resource
import select
import signal
from datetime import UTC, datetime, timedelta

import pytest

from tests.collect.outputs import pbsnodes_block, qstat_block, qstat_table, scontrol_line, values

pytestmark = pytest.mark.slow

VALUES = (
    "jobs_running=1, jobs_queued=2, jobs_held=0, jobs_exiting=0, "
    "nodes_running=1, nodes_offline=1, nodes_total=3, nodes_running_percent=33.33%, "
    "cpu_used=4, cpu_total=24, cpu_percent=16.67%, cpu_offline=8, cpu_reserved=0, cpu_queued=60"
)
EMPTY = re.sub(r"=[^,]*", "=", VALUES)
MINUTE = r"\d{4}-\d\d-\d\d \d\d:\d\d"


@pytest.fixture
def slurm(host):
    nodes = scontrol_line("a", "MIXED", 4) + scontrol_line("b", "DOWN") + scontrol_line("c")
    host.prints("scontrol", nodes)
    host.prints("squeue", "RUNNING|9|4|None\nPENDING|9|20|Resources\nPENDING|9|40|Priority\n")
    return host


@pytest.fixture
def hanging(slurm):
    """squeue and a child of it hang. Yields a pipe that ends only when both are gone."""
    pipe = slurm.folder / "alive"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    slurm.script("squeue", f"trap '' TERM; exec 3>'{pipe}'; sleep 100 & echo >&3; wait")
    yield reader
    os.close(reader)


def next_byte(pipe):
    assert select.select([pipe], [], [], 60)[0]
    return os.read(pipe, 1)


def test_appends_the_line_it_prints_to_the_days_file(slurm):
    done = slurm.collect()
    assert (done.returncode, done.stderr) == (0, "")
    assert re.fullmatch(f"{MINUTE}, {VALUES}\n", done.stdout)
    assert (slurm.logs / f"{done.stdout[:10]}.log").read_text() == done.stdout


def test_imports_nothing_heavy(slurm):
    slurm.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = set(re.findall(r"\| +(\w+)", slurm.collect().stderr))
    assert "click" in imported
    assert not imported & {"polars", "numpy", "streamlit", "bokeh"}


@pytest.mark.parametrize(
    ("arguments", "hours", "folder"),
    [
        ((), 5, "log/clusteruse"),
        (("--config", "site.toml"), 14, "first"),
        (("--config", "site.toml", "--timezone", "Etc/GMT+11", "--out", "a/b"), -11, "a/b"),
    ],
)
def test_zone_and_folder(slurm, arguments, hours, folder):
    slurm.env["TZ"] = "XXX-5"
    (slurm.folder / "site.toml").write_text('logs = ["first", "second"]\ntimezone = "Etc/GMT-14"')
    before = datetime.now(UTC).replace(second=0, microsecond=0)
    line = slurm.collect(*arguments).stdout
    written = datetime.fromisoformat(line[:16] + "Z") - timedelta(hours=hours)
    assert before <= written <= datetime.now(UTC)
    assert (slurm.folder / folder / f"{line[:10]}.log").read_text() == line


@pytest.mark.parametrize(
    ("command", "script", "why"),
    [
        ("scontrol", "echo down >&2; echo sorry >&2; exit 3", "scontrol exited with 3: down sorry"),
        ("scontrol", "true", "scontrol lists no nodes"),
        ("scontrol", r"printf '\377\033[2J'", "cannot read the output of scontrol"),
        ("squeue", "echo 'RUNNING|9|4|None'; kill -9 $$", "squeue was ended by signal 9"),
        (
            "squeue",
            "printf 'squeue: error: Invalid job format specification: Exclusive\\nno' >&2; exit 1",
            "squeue exited with 1: no",
        ),
        ("squeue", "echo nonsense", "cannot read the output of squeue: not a job: 'nonsense'"),
    ],
)
def test_a_failure_gives_empty_values(slurm, command, script, why):
    slurm.script(command, script)
    done = slurm.collect()
    assert done.returncode == 1
    assert re.fullmatch(f"{MINUTE}, {EMPTY}\n", done.stdout)
    assert slurm.logged() == done.stdout
    [message] = done.stderr.splitlines()
    assert why in message
    assert message.isprintable()


def test_a_named_scheduler_that_is_absent_is_a_failed_sample(host):
    done = host.collect("--scheduler", "pbs")
    assert (done.returncode, done.stderr) == (1, "clusteruse: pbsnodes is not on PATH\n")
    assert host.logged().endswith(f"{EMPTY}\n")


def test_a_hang_is_killed_with_its_children(slurm, hanging):
    done = slurm.collect("--timeout", "3s")
    assert done.returncode == 1
    assert "squeue timed out" in done.stderr
    assert slurm.logged().endswith(f"{EMPTY}\n")
    assert [next_byte(hanging), next_byte(hanging)] == [b"\n", b""]


@pytest.mark.parametrize(("arguments", "code"), [((), 143), (("--every", "5m"), 0)])
def test_stopping_during_a_hang_leaves_no_process_and_no_line(slurm, hanging, arguments, code):
    process = slurm.start(*arguments)
    assert next_byte(hanging) == b"\n"
    process.terminate()
    assert process.communicate(timeout=60) == ("", "")
    assert (process.returncode, slurm.logged(), next_byte(hanging)) == (code, "", b"")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_repeats_past_a_failure_until_stopped(slurm, stop):
    slurm.script("squeue", "[ -e failed ] && exec cat squeue.txt; touch failed; exit 1")
    process = slurm.start(
        "--every", "1s", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    lines = [process.stdout.readline() for _ in range(3)]
    process.send_signal(stop)
    assert process.communicate(timeout=60)[1] == "clusteruse: squeue exited with 1\n"
    assert process.returncode == 0
    for line, expected in zip(lines, (EMPTY, VALUES, VALUES), strict=True):
        assert re.fullmatch(rf"{MINUTE}:\d\d, {expected}\n", line)
    assert len({line[:19] for line in lines}) == 3
    assert slurm.logged().startswith("".join(lines))


def test_collectors_at_once_each_add_a_whole_line(slurm):
    processes = [slurm.start() for _ in range(6)]
    assert [process.wait(120) for process in processes] == [0] * 6
    assert re.fullmatch(f"({MINUTE}, {VALUES}\n){{6}}", slurm.logged())


def test_a_full_disk_leaves_no_part_of_a_line(slurm):
    slurm.env["PYTHONDONTWRITEBYTECODE"] = "1"
    done = slurm.collect(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert done.returncode == 1
    assert re.fullmatch(r"clusteruse: cannot write to \S+\.log: File too large\n", done.stderr)
    assert slurm.logged() == ""


def test_jobs_hidden_from_this_user_are_not_zero_jobs(slurm):
    slurm.prints("squeue", "")
    done = slurm.collect()
    found = values(done.stdout)
    assert (found["jobs_running"], found["cpu_queued"], found["cpu_used"]) == ("", "", "4")
    assert "everyone's jobs" in done.stderr


@pytest.mark.parametrize(
    "answers",
    [
        "-av) cat vnode.txt;;",
        "-av) cat vnode.txt; echo 'more of a comment';; *json) cat vnode.json;;",
        "-a) cat torque.txt;;",
    ],
)
def test_each_kind_of_pbs(host, answers):
    attributes = ("resources_available.ncpus = 8", "resources_assigned.ncpus = 2")
    files = {
        "vnode.txt": pbsnodes_block("a", "state = free", *attributes),
        "vnode.json": '{"nodes": {"a": {"state": "free", "comment": "two\nlines",'
        ' "resources_available": {"ncpus": 8}, "resources_assigned": {"ncpus": 2}}}}',
        "torque.txt": pbsnodes_block("a", "state = free", "np = 8", "jobs = 0-1/1.srv"),
    }
    for name, text in files.items():
        (host.folder / name).write_text(text)
    host.script("pbsnodes", f'case "$*" in {answers} *) echo usage >&2; exit 1;; esac')
    host.prints("qstat", qstat_table(("1.srv", "R"), ("2.srv", "Q")))
    done = host.collect()
    found = values(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert (found["cpu_percent"], found["jobs_queued"], found["cpu_queued"]) == ("25.00%", "1", "")


def test_what_is_unknown_is_named_once_and_the_rest_is_sampled(slurm):
    nodes = [scontrol_line(name, "IDLE+NOVEL") for name in "abc"] + [scontrol_line("d", "MIXED", 4)]
    slurm.prints("scontrol", "".join(nodes))
    slurm.prints("squeue", "RUNNING|9|4|None\nNAPPING|9|1|None\nNAPPING|9|1|None\n")
    process = slurm.start("--every", "1s")
    lines = [values(process.stdout.readline()) for _ in range(2)]
    process.terminate()
    assert [line.partition(";")[0] for line in process.communicate(timeout=60)[1].splitlines()] == [
        "clusteruse: unknown state 'NAPPING' of a job",
        "clusteruse: unknown state 'NOVEL' on node a and 2 more",
    ]
    keys = ("cpu_used", "cpu_total", "jobs_running", "cpu_offline", "jobs_queued")
    assert [[line[key] for key in keys] for line in lines] == [["4", "32", "1", "", ""]] * 2


@pytest.mark.parametrize(
    ("state", "as_json", "as_text", "calls", "cores"),
    [
        ("R", "exit 1", "exit 1", 1, "0"),
        ("Q", "cat sound.json", "exit 1", 2, "6"),
        ("Q", "cat spoilt.json", "cat full", 3, "6"),
        ("Q", "echo usage >&2; exit 2", "cat full", 3, "6"),
        ("Q", "cat spoilt.json", "exit 1", 3, ""),
        ("Q", "sleep 100", "cat full", 2, ""),
    ],
)
def test_pbs_is_asked_in_full_only_as_needed(host, state, as_json, as_text, calls, cores):
    job = '{"Jobs": {"1.srv": {"job_state": "Q", "Resource_List": {"ncpus": 6}, "x": %s}}}'
    files = {
        "table": qstat_table(("1.srv", state)),
        "full": qstat_block("1.srv", state, "Resource_List.ncpus = 6"),
        "sound.json": job % '"a"',
        "spoilt.json": job % '"a"b"',
    }
    for name, text in files.items():
        (host.folder / name).write_text(text)
    host.prints("pbsnodes", pbsnodes_block("a", "state = free", "np = 8"))
    answers = f"-t) cat table;; *json) {as_json};; *) {as_text};;"
    host.script("qstat", f'echo >>calls; case "$*" in {answers} esac')
    done = host.collect("--timeout", "5s")
    found = values(done.stdout)
    assert (done.returncode, found["cpu_queued"], bool(done.stderr)) == (0, cores, not cores)
    assert (found["cpu_total"], found["jobs_queued"]) == ("8", str(int(state == "Q")))
    assert len((host.folder / "calls").read_text()) == calls


def test_no_scheduler_or_two(host):
    none = host.collect()
    for name in ("scontrol", "squeue", "pbsnodes", "qstat"):
        host.script(name, "true")
    both = host.collect()
    assert (none.returncode, both.returncode) == (2, 2)
    assert "no scheduler found" in none.stderr
    assert "--scheduler" in both.stderr
    assert not host.logs.exists()


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (("--every", "5"), "--every: '5' is not a time"),
        (("--every", "0s"), "--every: '0s' is not a time"),
        (("--timeout", "soon"), "--timeout: 'soon' is not a time"),
        (("--out", "squeue.txt"), "squeue.txt is not a folder"),
        (("--out", "squeue.txt/logs"), "cannot create squeue.txt/logs"),
        (("--timezone", "Mars/Base"), "unknown time zone"),
    ],
)
def test_usage_errors(slurm, arguments, why):
    done = slurm.collect(*arguments)
    [message] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert why in message
