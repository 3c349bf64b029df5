"""`collect --by-queue` and `--cluster`."""

from datetime import datetime, timedelta
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.collect import pbs
from clusteruse.collect.counting import by_queue, count_jobs, count_queues
from clusteruse.collect.logfiles import format_line
from clusteruse.collect.slurm import parse_jobs, parse_nodes
from tests.collect.outputs import (
    pbsnodes_block,
    qstat_block,
    qstat_table,
    scontrol_line,
    squeue_line,
    values,
    why_lines,
)
from tests.collect.test_real_outputs import recorded
from tests.support.logs import load, write

NOON = datetime(2025, 6, 6, 12)
KEYS = ("queue", "nodes_total", "cpu_used", "cpu_offline", "jobs_queued", "cpu_queued")


def table(done):
    assert (done.returncode, done.stderr) == (0, "")
    return [tuple(map(values(line).get, KEYS)) for line in done.stdout.splitlines()]


@pytest.fixture
def slurm(host):
    nodes = [
        scontrol_line("n1", "MIXED", 4),
        scontrol_line("n2", "DOWN").replace("=a,b", "=b"),
        scontrol_line("n3").replace("Partitions=a,b", ""),
    ]
    host.prints("scontrol", "".join(nodes))
    host.prints(
        "squeue", "RUNNING|9|4|None\ta\nPENDING|9|20|Resources\ta,b\nPENDING|9|1|Priority\tb"
    )
    return host


def test_what_is_in_several_partitions_counts_in_each_and_once_in_all(slurm):
    done = slurm.collect("--by-queue")
    assert table(done) == [
        (None, "2", "4", "8", "2", "21"),
        ("a", "1", "4", "0", "1", "20"),
        ("b", "2", "0", "8", "2", "21"),
    ]
    assert slurm.logged() == done.stdout
    both = {"Priority": 1, "Resources": 1}
    waiting = [(line.get("queue"), line["jobs"]) for line in why_lines(slurm.logs, "waiting")]
    assert waiting == [(None, both), ("a", {"Resources": 1}), ("b", both)]
    assert [name.queue for name in list(load(slurm.logs).sampled)] == [None, "a", "b"]


SHARD = {"asks": "|gres/shard:1"}


@pytest.mark.parametrize(
    ("in_a", "in_b", "expected"),
    [
        ({"tres": ",gres/gpu=2,gres/gpu:x=2"}, {"tres": ",gres/gpu=1"}, [2, 1]),
        # Where GPUs are not in AccountingStorageTRES.
        ({"asks": "|gres:gpu:x:2"}, {"asks": "gres/gpu=1"}, [2, 1]),
        ({"asks": "|gres/gpu"}, {"asks": "|||gres/gpu=1"}, [1, 2]),
        ({"sharing": "NO|"}, {}, [3, 0]),
        ({"tres": ",gres/gpu=1"}, SHARD, [1, 2]),
        ({"tres": ",gres/gpu=1"}, {"state": "SUSPENDED", "tres": ",gres/gpu=2"}, [1, 2]),
        (SHARD, SHARD, [None, None]),
    ],
)
def test_partitions_on_one_node_split_its_three_gpus_in_use(in_a, in_b, expected):
    nodes = parse_nodes(scontrol_line("n1", "MIXED", 2, gres="Gres=gpu:4 GresUsed=gpu:3"))
    jobs = parse_jobs(squeue_line(queue="a", **in_a) + squeue_line(queue="b", **in_b))
    assert [own["gpu_used"] for own in count_queues(nodes, jobs, "ab").values()] == expected


def test_with_jobs_hidden_only_a_partition_with_its_own_nodes_knows_its_use():
    text = scontrol_line("n1", "MIXED", 2) + scontrol_line("n2", "MIXED", 5).replace("=a,b", "=c")
    counts = count_queues(parse_nodes(text), None, "abc")
    assert [own["cpu_used"] for own in counts.values()] == [None, None, 5]


def test_a_pbs_queue_knows_only_the_nodes_that_are_tied_to_it(host):
    cores = "resources_available.ncpus = 8"
    tied = pbsnodes_block("a", "state = offline", cores, "queue = own")
    host.prints("pbsnodes", tied + pbsnodes_block("b", "state = free", cores))
    (host.folder / "table").write_text(qstat_table(("1.srv", "Q")))
    (host.folder / "queues").write_text(
        "Queue              Max   Tot Ena Str   Que   Run   Hld   Wat   Trn   Ext Type\n"
        "---------------- ----- ----- --- --- ----- ----- ----- ----- ----- ----- ----\n"
        "quiet                0     0  no yes     0     0     0     0     0     0 Exe*\n"
    )
    (host.folder / "full").write_text(qstat_block("1.srv", "Q", "Resource_List.ncpus = 3"))
    host.script("qstat", 'case "$1" in -t) cat table;; -f) cat full;; -Q) cat queues;; esac')
    assert table(host.collect("--by-queue")) == [
        (None, "2", "0", "8", "1", "3"),
        ("own", "1", "0", "8", "0", "0"),
        ("quiet", "", "0", "", "0", "0"),
        ("workq", "", "0", "", "1", "3"),
    ]


def test_recorded_torque_queues():
    text, _ = recorded("pbs-live/torque-qstat.txt")
    queues = by_queue(pbs.parse_jobs(text))
    assert len(queues) == 11
    for name, jobs in queues.items():
        counts, listed = count_jobs(jobs), [text.count(f" {state} {name} ") for state in "RQ"]
        assert [counts["jobs_running"], counts["jobs_queued"]] == listed


names = st.text("a7 ,;|=\"'#%:\t\\é-", min_size=1, max_size=6) | st.just("x, cpu_used=9")


@pytest.mark.slow
@settings(derandomize=True, deadline=None, database=None, max_examples=12)
@given(st.sets(names, min_size=5, max_size=30))
def test_any_name_is_a_series_of_its_own(tmp_path_factory, queues):
    lines = [
        format_line(NOON, {"cpu_used": 1}, with_seconds=False, cluster="7 of 9", queue=queue)
        for queue in queues
    ]
    dataset = load(write(tmp_path_factory.mktemp("names") / "day.log", *lines))
    read = dataset.snapshots.samples.select("cluster", "queue", "cpu_used").rows()
    assert {(c, unquote(queue), used) for c, queue, used in read} == {
        ("7 of 9", queue, 1) for queue in queues
    }
    assert dataset.problems.is_empty()


def test_lines_cut_anywhere_give_no_wrong_count(tmp_path):
    counts = {None: 500, "a": 3, "ab": 120}
    lines = [
        format_line(
            NOON,
            {"cpu_used": n, "cpu_queued": n, "cpu_percent": 50, "nodes_running_percent": 50},
            with_seconds=False,
            queue=queue,
        )
        for queue, n in counts.items()
    ]
    text = "\n".join(lines)
    for size in range(len(lines[0]) + 1, len(text)):
        day = NOON.date() - timedelta(days=size)  # a day in the future would be rejected
        (tmp_path / f"{size}.log").write_text(text[:size].replace("2025-06-06", str(day)))
    samples = load(tmp_path).snapshots.samples
    assert samples.height > len(text)
    for queue, *found in samples.select("queue", "cpu_used", "cpu_queued").rows():
        assert set(found) <= {counts[queue], None}
        assert queue or None not in found


TWO = """cluster = "one"
[[clusters]]
name = "one"
logs = "first"
[[clusters]]
name = "two"
logs = "second"
timezone = "Etc/GMT-14"
"""


@pytest.mark.slow
def test_a_named_cluster_has_its_own_folder_and_zone(slurm):
    (slurm.folder / "clusteruse.toml").write_text(TWO)
    for arguments, why in [((), "several clusters"), (("--cluster", "x"), "no cluster 'x'")]:
        done = slurm.collect(*arguments)
        assert (done.returncode, done.stdout) == (2, "")
        assert f"{why}; pick with --cluster from: one, two" in done.stderr
    line = slurm.collect("--cluster", "two").stdout
    assert (slurm.folder / "second" / f"{line[:10]}.log").read_text() == line
    assert why_lines(slurm.folder / "second", "nodes")[0]["time"].endswith("+14:00")
    assert "cluster" not in line
    assert not (slurm.folder / "first").exists()


def test_without_named_clusters_the_name_goes_in_every_line(slurm):
    assert values(slurm.collect("--cluster", "one").stdout)["cluster"] == "one"
    lines = why_lines(slurm.logs, "nodes") + why_lines(slurm.logs, "waiting")
    assert [line["cluster"] for line in lines] == ["one"] * 3


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (("--jobs", "--by-queue"), "--by-queue is for samples"),
        (("--jobs", "--cluster", "one"), "needs [[clusters]]"),
        (("--cluster", "a,b"), "cannot go in a log line"),
    ],
)
def test_usage_errors(slurm, arguments, why):
    done = slurm.collect(*arguments)
    assert (done.returncode, done.stdout, why in done.stderr) == (2, "", True)
