"""What `collect` records of nodes and waiting jobs, read back as the page reads it."""

import json
import re
import resource
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.collect import pbs, slurm
from clusteruse.collect.causes import NodeLog, WaitingLog
from clusteruse.collect.counting import Node, count_reasons
from clusteruse.questions.nodes import nodes_down_during
from clusteruse.windows import EARLIEST, LATEST, Window
from tests.collect.outputs import (
    case,
    pbsnodes_block,
    qstat_block,
    qstat_table,
    scontrol_line,
    why_lines,
)
from tests.collect.test_real_outputs import out_of_service, recorded
from tests.support.logs import load, write

START = datetime(2025, 6, 30, 23, 0, tzinfo=UTC)  # an hour before a new month's file


def at(minutes):
    return START + timedelta(minutes=minutes)


def cluster(**reasons):
    """Nodes a to d. Those named are down."""
    return [
        Node(n, 8, out_of_service=True, faults=frozenset({"down"}), reason=reasons[n])
        if n in reasons
        else Node(n, 8)
        for n in "abcd"
    ]


def record(folder, minutes, **reasons):
    NodeLog(folder, at(minutes)).record(cluster(**reasons), 60)


def news(folder):
    return [(line["why"], line.get("node")) for line in why_lines(folder, "nodes")]


def spells(folder):
    """Node, the minutes from which and until which it was down, and its last reason."""
    write(folder / "day.log", "2025-06-30 23:00, cpu_used=1")
    dataset = load(folder, timezone="UTC")
    found = nodes_down_during(dataset, dataset.sampled[dataset.choose()], Window(EARLIEST, LATEST))

    def minutes(time):
        return time and (time.replace(tzinfo=UTC) - START) / timedelta(minutes=1)

    return sorted((n, minutes(a), minutes(b), reason) for n, a, b, reason in found.rows())


def test_only_changes_are_written_and_a_sign_of_life_each_hour(tmp_path):
    record(tmp_path, -200, a="fan")
    record(tmp_path, -195, a="fan")
    record(tmp_path, -190, a="fan ordered", b="disk")
    for minutes in range(-185, -120, 5):
        record(tmp_path, minutes, b="disk")
    assert news(tmp_path) == [
        *[("node-down", "a"), ("nodes-listed", None)],
        *[("node-down", "a"), ("node-down", "b")],
        *[("node-up", "a"), ("nodes-unchanged", None)],
    ]
    assert spells(tmp_path) == [("a", -200, -185, "fan ordered"), ("b", -190, None, "disk")]


def test_a_new_month_needs_no_earlier_file(tmp_path):
    record(tmp_path, 55, a="fan", b="disk")
    june = (tmp_path / "why-nodes-2025-06.jsonl").rename(tmp_path / "moved")
    record(tmp_path, 60, b="disk")
    assert spells(tmp_path) == [("a", 55, 60, "fan"), ("b", 55, None, "disk")]
    june.unlink()
    assert spells(tmp_path) == [("b", 60, None, "disk")]


def test_a_write_cut_at_any_byte_is_made_good_by_the_next_run(tmp_path):
    record(tmp_path, 0, a="fan")
    file = tmp_path / "why-nodes-2025-06.jsonl"
    first = len(file.read_bytes())
    record(tmp_path, 5, b="disk é", c="x")
    whole = file.read_bytes()
    for size in range(first, len(whole)):
        file.write_bytes(whole[:size])
        record(tmp_path, 10, b="disk é", c="x")
        lines = [line for line in file.read_bytes()[first:].splitlines() if line.endswith(b"}")]
        assert [json.loads(line)["node"] for line in lines] == ["a", "b", "c"], size


def test_a_first_list_that_was_cut_short_is_written_again(tmp_path):
    record(tmp_path, 55, a="fan", b="disk")
    record(tmp_path, 60, a="fan", b="disk")
    july = tmp_path / "why-nodes-2025-07.jsonl"
    july.write_text(july.read_text().splitlines()[0] + '\n{"why":"node-do')
    record(tmp_path, 65, a="fan", b="disk")
    assert spells(tmp_path) == [("a", 55, None, "fan"), ("b", 55, None, "disk")]
    assert load(tmp_path).causes.problems["reason"].to_list() == [
        "unfinished: it may be half written"
    ]


def test_collectors_at_once_write_a_change_once(tmp_path):
    record(tmp_path, 0)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: record(tmp_path, 5, a="fan"), range(24)))
    assert news(tmp_path) == [("nodes-listed", None), ("node-down", "a")]


def test_a_slow_collector_does_not_undo_what_a_quicker_one_saw(tmp_path):
    record(tmp_path, 0)
    slow, other_cluster = NodeLog(tmp_path, at(5)), NodeLog(tmp_path, at(5), "other")
    record(tmp_path, 5, a="fan")
    slow.record(cluster(), 1)
    other_cluster.record(cluster(), 1)
    assert news(tmp_path) == [("nodes-listed", None), ("node-down", "a"), ("nodes-listed", None)]


def test_a_clock_that_is_set_back_keeps_the_order_of_events(tmp_path):
    record(tmp_path, 30, a="fan")
    record(tmp_path, 10)
    assert spells(tmp_path) == [("a", 30, 30 + 1 / 60, "fan")]


def test_an_unknown_state_neither_begins_nor_ends_an_outage(tmp_path):
    record(tmp_path, 0, a="fan")
    NodeLog(tmp_path, at(5)).record([Node(n, 8, out_of_service=None) for n in "ab"], 1)
    assert spells(tmp_path) == [("a", 0, None, "fan")]


def test_a_node_that_leaves_the_list_has_not_come_back(tmp_path):
    record(tmp_path, 0, a="fan")
    NodeLog(tmp_path, at(5)).record(cluster()[1:], 1)
    assert news(tmp_path)[-1] == ("node-gone", "a")


@pytest.mark.slow
@settings(derandomize=True, deadline=None, database=None, max_examples=20)
@given(st.lists(st.sets(st.sampled_from("abcd")), min_size=1, max_size=10))
def test_any_history_reads_back_as_it_was_seen(tmp_path_factory, history):
    folder, times = tmp_path_factory.mktemp("history"), range(0, 200, 20)
    for minutes, down in zip(times, history, strict=False):
        record(folder, minutes, **dict.fromkeys(down, "fan"))
    expected = [
        (node, times[run.start()], times[run.end()] if run.end() < len(history) else None, "fan")
        for node in "abcd"
        for run in re.finditer("1+", "".join("01"[node in down] for down in history))
    ]
    assert spells(folder) == expected


POSING = [
    '"}\n{"why":"node-up"',
    "cpu_used=5",
    "\\",
    "\r",
    "\0",
    "\u2028",
    "\ud800",
    "<unfinished>",
]


@pytest.mark.slow
@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(st.lists(st.sampled_from(POSING) | st.text(max_size=5), max_size=6).map(" ".join))
def test_any_reason_stays_one_line_of_text(tmp_path_factory, reason):
    folder = tmp_path_factory.mktemp("reason")
    record(folder, 0, a=f"{reason} ü")
    record(folder, 5, a=f"{reason} ü")
    words = "".join(c if c.isprintable() else " " for c in reason).split()
    assert spells(folder) == [("a", 0, None, " ".join([*words, "ü"]))]
    dataset = load(folder)
    assert (dataset.causes.counts["lines"], dataset.snapshots.counts["lines"]) == (2, 1)


def test_waiting_jobs_are_written_when_they_change_and_each_hour(tmp_path):
    for minutes in range(-200, -60, 5):
        WaitingLog(tmp_path, at(minutes)).record({None: {"Priority": 1 + (minutes > -195)}}, 1)
    assert [(line["time"][11:16], line["jobs"]) for line in why_lines(tmp_path, "waiting")] == [
        ("19:40", {"Priority": 1}),
        *[(time, {"Priority": 2}) for time in ("19:50", "20:50", "21:50")],
    ]


def test_the_hour_that_happens_twice_is_two_hours(tmp_path):
    for fold, reasons in enumerate([{"a": "fan"}, {}]):
        time = datetime(2025, 10, 26, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=fold)
        NodeLog(tmp_path, time).record(cluster(**reasons), 1)
    [(_, since, until, _)] = spells(tmp_path)
    assert until - since == 60


@pytest.mark.parametrize(
    ("tail", "reason", "since"),
    [
        (" Reason=fan [3] State=IDLE [root@1750000000]", "fan [3] State=IDLE", 1750000000),
        (" Reason=fan [root@1750000000] Comment=see [ann@1760000000]", "fan", 1750000000),
        (" Reason=fan [AD\\kim lee@1750000000] ReservationName=r", "fan", 1750000000),
        (
            " Reason=was [a@1740000000] so [b@1750000000]        more",
            "was [a@1740000000] so",
            1750000000,
        ),
        (" Reason=fan InstanceId=i-1", "fan", None),
        (" Reason=fan Comment=old", "fan", None),
        (" Reason=fan [root@99999999999999999999]", "fan", None),
        (" Comment=it said Reason=fan [root@1750000000]", "", None),
        ("", "", None),
    ],
)
def test_slurm_reasons_for_nodes(tail, reason, since):
    [node] = slurm.parse_nodes(scontrol_line(state="IDLE+DRAIN", system="Reason=no", tail=tail))
    assert (node.reason, node.since and node.since.timestamp()) == (reason, since)


def test_a_login_with_an_at_sign_is_no_part_of_a_reason():
    nodes = slurm.parse_nodes(case("slurm-reason-login/scontrol.txt"))
    assert [(n.reason, n.since.timestamp()) for n in nodes] == [("bad dimm", 1790000500)] * 2


def test_slurm_reasons_for_jobs_name_no_node_time_or_path():
    text = """\
RUNNING|9|1|None\ta
PENDING|9|1|Priority\ta,b
PENDING|9|1|ReqNodeNotAvail, UnavailableNodes:n[1-4]\ta
PENDING|9|1|ReqNodeNotAvail, UnavailableNodes:n7\ta
PENDING|9|1|ReqNodeNotAvail, Reserved for maintenance\ta
PENDING|9|1|Nodes required for job are DOWN, DRAINED or reserved for jobs in higher\ta
PENDING|0|1|launch failed requeued held\ta
PENDING|0|1|JobHeldUser\ta
PENDING|9|1|burst_buffer/lua: cannot stage /home/ann/x\ta
PENDING|9|1|waits for ann until 12:00\ta
"""
    assert count_reasons(slurm.parse_jobs(text)) == {
        "Priority": 1,
        "ReqNodeNotAvail": 2,
        "ReservedForMaintenance": 1,
        "Resources": 1,
        "JobLaunchFailure": 1,
        "JobHeldUser": 1,
        "BurstBufferOperation": 1,
        "Other": 1,
    }


@pytest.mark.parametrize(
    ("name", "reasons"),
    [
        ("pbspro-pbsnodes-a.txt", ["node down: communication closed"]),
        ("torque-pbsnodes-a.txt.gz", []),
    ],
)
def test_recorded_pbs_nodes(tmp_path, name, reasons):
    text, expected = recorded(f"pbs-live/{name}")
    NodeLog(tmp_path, START).record(pbs.parse_nodes(text), 1)
    found = spells(tmp_path)
    assert len(found) == out_of_service(expected)
    assert [reason for *_, reason in found if reason] == reasons


SHORT = "comment = Not Running: Insufficient amount of resource: ncpus (R: 8 A: 2 T: 8)"
LIMIT = "comment = Not Running: would exceed user ann's limit on resource ncpus in complex"
COMMENTS = "".join(
    [
        qstat_block("1.srv", "R", "comment = Job run at Tue Nov 15 at 16:44 on (a:ncpus=1)"),
        qstat_block("2.srv", "Q", SHORT),
        *(qstat_block(f"3[{index}].srv", "Q", LIMIT) for index in ("", 1, 2)),
        qstat_block("4.srv", "Q"),
        qstat_block("5.srv", "H", "comment = Job held by ann on Mon Oct  3 20:16:26 2022"),
    ]
)


@pytest.mark.parametrize(
    ("answer", "jobs", "warning"),
    [
        ("cat comments", {"Resources": 1, "Limit": 2, "Unknown": 1, "Held": 1}, ""),
        ("exit 1", {"Unknown": 4, "Held": 1}, "reasons for waiting are unknown"),
    ],
)
def test_pbs_from_end_to_end(host, answer, jobs, warning):
    changed = "last_state_change_time = Thu Jun 19 10:36:47 2025"
    host.env["TZ"] = "XXX-2"
    host.prints(
        "pbsnodes",
        pbsnodes_block("a", "state = offline", "comment = new disk", changed)
        + pbsnodes_block("b", "state = down,offline", "np = 8", "note = ask the vendor")
        + pbsnodes_block("c", "state = free", "comment = fine", changed),
    )
    ids = ("1", "2", "3[]", "3[1]", "3[2]", "4", "5")
    (host.folder / "table").write_text(qstat_table(*zip(ids, "RQQQQQH", strict=True)))
    (host.folder / "comments").write_text(COMMENTS)
    host.script("qstat", f'case "$1" in -t) cat table;; -f) {answer};; esac')
    done = host.collect()
    assert (done.returncode, warning in done.stderr, bool(done.stderr)) == (0, True, bool(warning))
    assert [line["jobs"] for line in why_lines(host.logs, "waiting")] == [jobs]
    said = ("node", "state", "reason", "since")
    assert [tuple(map(line.get, said)) for line in why_lines(host.logs, "nodes")[:-1]] == [
        ("a", "offline", "new disk", "2025-06-19T10:36:47+02:00"),
        ("b", "down,offline", "ask the vendor", None),
    ]


@pytest.fixture
def one_down(host):
    host.prints("scontrol", scontrol_line("a", "MIXED", 4) + scontrol_line("b", "DOWN"))
    host.prints("squeue", "RUNNING|9|4|None\ta\n")
    return host


def test_a_failed_sample_says_nothing_of_nodes_or_jobs(one_down):
    one_down.collect()
    before = {file: file.read_bytes() for file in one_down.logs.glob("why-*")}
    one_down.script("scontrol", "true")
    assert one_down.collect().returncode == 1
    assert len(before) == 2
    assert {file: file.read_bytes() for file in one_down.logs.glob("why-*")} == before


def test_hidden_jobs_are_not_an_empty_queue(one_down):
    one_down.prints("squeue", "")
    one_down.collect()
    assert (news(one_down.logs)[0], why_lines(one_down.logs, "waiting")) == (("node-down", "b"), [])


def test_a_disk_too_full_for_the_causes_still_gets_the_sample(one_down):
    one_down.prints("scontrol", "".join(scontrol_line(f"n{n}", "DOWN") for n in range(20)))
    one_down.env["PYTHONDONTWRITEBYTECODE"] = "1"
    done = one_down.collect(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
    )
    assert re.fullmatch(r"clusteruse: cannot write to \S+\.jsonl: File too large\n", done.stderr)
    assert (done.returncode, one_down.logged(), news(one_down.logs)) == (1, done.stdout, [])
