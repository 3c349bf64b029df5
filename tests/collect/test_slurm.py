import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.collect.counting import count_jobs, count_nodes, with_whole_nodes
from clusteruse.collect.running import SchedulerError
from clusteruse.collect.slurm import parse_jobs, parse_nodes
from tests.collect.outputs import case, scontrol_line, squeue_line


def counted(text, *keys):
    counts = count_nodes(parse_nodes(text))
    return tuple(counts[key] for key in keys)


# For one node of 8 cores: nodes_running, nodes_offline, cpu_offline, cpu_reserved.
RUNNING, DRAINING = (1, 0, 0, 0), (1, 0, 5, 0)
OFFLINE, RESERVED, AVAILABLE = (0, 1, 8, 0), (0, 0, 0, 8), (0, 0, 0, 0)


@pytest.mark.parametrize(
    ("state", "used", "expected"),
    [
        ("MIXED", 3, RUNNING),
        ("ALLOCATED", 8, RUNNING),
        ("MIXED+RESERVED", 3, RUNNING),
        ("MIXED+REBOOT_REQUESTED", 3, RUNNING),
        ("MIXED+NOT_RESPONDING+POWERING_UP", 3, RUNNING),
        ("ALLOCATED+DRAIN", 8, RUNNING),
        ("ALLOCATED+DRAIN", 12, RUNNING),
        ("MIXED+DRAIN", 3, DRAINING),
        ("MIXED+FAIL", 3, DRAINING),
        ("DOWN", 0, OFFLINE),
        ("DOWN*", 0, OFFLINE),
        ("IDLE*", 0, OFFLINE),
        ("IDLE$", 0, OFFLINE),
        ("IDLE+DRAIN", 0, OFFLINE),
        ("IDLE+FAIL", 0, OFFLINE),
        ("IDLE+NOT_RESPONDING", 0, OFFLINE),
        ("IDLE+INVALID_REG", 0, OFFLINE),
        ("UNKNOWN", 0, OFFLINE),
        ("IDLE+MAINTENANCE+RESERVED", 0, OFFLINE),
        ("DOWN+CLOUD+POWERED_DOWN", 0, OFFLINE),
        ("IDLE+RESERVED", 0, RESERVED),
        ("IDLE+BLOCKED", 0, RESERVED),
        ("DOWN*+DRAIN", 0, OFFLINE),
        ("ERROR", 0, OFFLINE),
        ("IDLE+REBOOT_ISSUED", 0, OFFLINE),
        ("IDLE^", 0, OFFLINE),
        ("MIXED-", 3, RUNNING),
        ("ALLOCATED+", 8, RUNNING),
        *[(f"IDLE{mark}", 0, AVAILABLE) for mark in "#!%@"],
        *[
            (f"IDLE+{flag}", 0, AVAILABLE)
            for flag in ("EXTERNAL", "DYNAMIC_NORM", "RESUME", "POWER_DOWN", "POWER_UP")
        ],
        ("IDLE+POWERING_DOWN", 0, AVAILABLE),
        ("IDLE", 0, AVAILABLE),
        ("IDLE~", 0, AVAILABLE),
        ("IDLE+PLANNED", 0, AVAILABLE),
        ("IDLE+COMPLETING", 0, AVAILABLE),
        ("IDLE+DYNAMIC_FUTURE", 0, AVAILABLE),
        ("IDLE+CLOUD+POWERED_DOWN+NOT_RESPONDING", 0, AVAILABLE),
    ],
)
def test_node_state(state, used, expected):
    text = scontrol_line(state=state, used=used)
    assert (
        counted(text, "nodes_running", "nodes_offline", "cpu_offline", "cpu_reserved") == expected
    )
    assert counted(text, "nodes_total", "cpu_total", "cpu_used") == (1, 8, used)
    assert parse_nodes(text)[0].unknown == ()


@pytest.mark.parametrize(
    ("state", "used", "named", "expected"),
    [
        ("NOVEL", 0, "'NOVEL'", (0, None, None, None)),
        ("IDLE+NOVEL", 0, "'NOVEL'", (0, None, None, None)),
        ("IDLE+?", 0, "'?'", (0, None, None, None)),
        ("MIXED+NOVEL", 3, "'NOVEL'", (1, 0, None, 0)),
        ("ALLOCATED+NOVEL", 8, "'NOVEL'", RUNNING),
        ("DOWN+NOVEL", 0, "'NOVEL'", OFFLINE),
    ],
)
def test_an_unknown_state_empties_only_what_rests_on_it(state, used, named, expected):
    text = scontrol_line("n1", state, used) + scontrol_line("n2")
    keys = ("nodes_running", "nodes_offline", "cpu_offline", "cpu_reserved")
    assert counted(text, *keys) == expected
    assert counted(text, "nodes_total", "cpu_total", "cpu_used") == (2, 16, used)
    assert parse_nodes(text)[0].unknown == (f"state {named}",)


def test_an_unreadable_count_empties_only_what_rests_on_it():
    text = scontrol_line("n1", "MIXED", "-1") + scontrol_line("n2", "DOWN", gres="Gres=gpu:2x")
    assert counted(text, "cpu_used", "cpu_percent", "gpu_total") == (None, None, None)
    assert counted(text, "nodes_running", "cpu_total", "cpu_offline") == (1, 16, 8)
    assert [node.unknown for node in parse_nodes(text)] == [
        ("CPUAlloc '-1'",),
        ("number of GPUs in 'gpu:2x'",),
    ]


def test_a_node_in_no_partition_is_no_capacity():
    text = case("slurm-login-node/scontrol.txt")
    assert counted(text, "cpu_total", "nodes_total", "cpu_percent") == (64, 2, 100)
    # Unless it still runs a job, or this user is shown no partitions at all.
    assert counted(text.replace("CPUAlloc=0", "CPUAlloc=4"), "cpu_total") == (128,)
    assert counted(text.replace("Partitions=work", ""), "cpu_total") == (128,)


def test_gpus_that_are_shared_by_shards_are_in_use():
    assert counted(case("slurm-shards/scontrol.txt"), "gpu_used", "gpu_total") == (2, 2)


@pytest.mark.parametrize(
    ("shares", "used", "expected"),
    [
        ("shard:16", "gpu:0(IDX:N/A),shard:0(0/4,0/4,0/4,0/4)", 0),
        ("shard:16", "gpu:0(IDX:N/A),shard:2(1/4,0/4,1/4,0/4)", 2),
        ("shard:16", "gpu:2(IDX:0-1),shard:3(-/4,-/4,3/4,0/4)", 3),
        ("shard:a:8,shard:b:8", "gpu:0,shard:a:4(4/4,0/4),shard:b:2(1/4,1/4)", 3),
        ("shard:16", "gpu:(null):0(IDX:N/A),shard:(null):3(IDX:0-1,3)", 3),
        ("shard:16", "gpu:1(IDX:0),shard:0(IDX:N/A)", 1),
        ("mps:400", "gpu:1(IDX:3),mps:10(10/100,0/100,0/100,0/100)", 2),
        # With no word on each device, only some totals allow but one answer.
        ("shard:16", "gpu:0,shard:1", 1),
        ("shard:16", "gpu:0,shard:13", 4),
        ("shard:2K", "gpu:0,shard:2048", 4),
        ("shard:16", "gpu:3,shard:2", 4),
        ("mps:400", "gpu:1,mps:70", 2),
        ("shard:16", "gpu:0,shard:12", None),
        ("shard:16", "gpu:0,shard:2", None),
    ],
)
def test_four_gpus_with_shares(shares, used, expected):
    text = scontrol_line(state="MIXED", used=3, gres=f"Gres=gpu:4,{shares} GresUsed={used}")
    assert counted(text, "gpu_used", "gpu_total") == (expected, 4)
    assert bool(parse_nodes(text)[0].unknown) == (expected is None)


def test_future_nodes_and_repeats_add_nothing():
    text = scontrol_line("n1") + scontrol_line("n2", "FUTURE") + scontrol_line("n1")
    assert counted(text, "nodes_total", "cpu_total") == (1, 8)


def test_cores_set_aside_for_the_system_are_not_capacity():
    assert counted(scontrol_line().replace("CPUEfctv=8", "CPUEfctv=6"), "cpu_total") == (6,)
    assert counted(scontrol_line().replace("CPUEfctv=8", ""), "cpu_total") == (8,)


@pytest.mark.parametrize(
    ("gres", "tres", "expected"),
    [
        ("Gres=gpu:4 GresUsed=gpu:(null):1(IDX:2)", ("", ""), (1, 4)),
        ("Gres=gpu:a:4(S:0,1),gpu:b:2 GresUsed=gpu:a:2(IDX:0,3),gpu:b:1(IDX:4)", ("", ""), (3, 6)),
        ("Gres=gpu:2,shard:64,gpumem:no_consume:9 GresUsed=gpu:0,shard:0", ("", ""), (0, 2)),
        ("Gres=gpu:2,shard:8", (",gres/gpu=2,gres/shard=8", "gres/shard=8"), (2, 2)),
        ("Gres=gpu:2,shard:8", (",gres/gpu=2", "cpu=3"), (None, 2)),
        # As Slurm 22.05 was seen to say after one of two jobs on GPU 0 had ended.
        ("Gres=gpu:2,shard:8 GresUsed=gpu:0,shard:1(IDX:1)", ("", "gres/shard=5"), (2, 2)),
        ("Gres=gpu:no_consume:2 GresUsed=gpu:0", ("", ""), (None, 2)),
        ("Gres=gpu:a:4", (",gres/gpu=4,gres/gpu:a=4", "gres/gpu:a=1,gres/gpu=1"), (1, 4)),
        ("Gres=(null)", (",gres/gpu:a=4,gres/gpu:b=2,gres/gpumem=8G", "gres/gpu:b=2"), (2, 6)),
        ("Gres=gpu:a:4", (",gres/gpu=4", "cpu=3"), (0, 4)),
        ("Gres=gpu:a:4", ("", "cpu=3"), (None, 4)),
    ],
)
def test_gpus(gres, tres, expected):
    text = scontrol_line(state="MIXED", used=3, gres=gres, tres=tres)
    assert counted(text, "gpu_used", "gpu_total") == expected


def test_no_gpu_keys_without_gpus():
    counts = count_nodes(parse_nodes(scontrol_line(gres="Gres=(null) GresUsed=gpu:0")))
    assert not {"gpu_used", "gpu_total"} & counts.keys()


POSING = [
    "State=DOWN",
    "CPUAlloc=7",
    "CPUEfctv=99",
    "GresUsed=gpu:2",
    "NodeName=x",
    "OS=",
    "Reason=",
]
words = st.sampled_from(POSING) | st.text(st.characters(exclude_characters="\n"), max_size=5)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(words),
    st.lists(words | st.just("\n")),
    st.sampled_from(["Reason", "Comment", "Extra"]),
)
def test_free_text_changes_no_count(system, remark, field):
    tail = f" {field}=" + " ".join(remark).replace("\n ", "\n")
    first = scontrol_line("n1", "MIXED", 3, gres="Gres=gpu:2", system=" ".join(system), tail=tail)
    text = first.replace("CPUEfctv=8 ", "", 1) + scontrol_line("n2")
    keys = ("nodes_total", "cpu_total", "cpu_used", "cpu_offline", "gpu_used")
    assert counted(text, *keys) == (2, 16, 3, 0, None)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("No nodes in the system\n", "not a node"),
        (scontrol_line("n1") + scontrol_line("n2")[:50], "not a node"),
        (scontrol_line() + scontrol_line(used=1), "listed twice"),
    ],
)
def test_unreadable_nodes(text, why):
    with pytest.raises(SchedulerError, match=why):
        parse_nodes(text)


def test_jobs():
    text = """\
RUNNING|9|1|None
CONFIGURING|9|2|None
COMPLETING|9|4|None
PENDING|9|8|Resources
PENDING|9|16|Priority
PENDING|9|32|Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority \
partitions
PENDING|9|64|Dependency
PENDING|9|128|QOSMaxJobsPerUserLimit
PENDING|9|256|ReqNodeNotAvail, UnavailableNodes:a|Resources
PENDING|0|512|JobHeldUser
PENDING|0|1024|launch failed requeued held
SPECIAL_EXIT|0|2048|None
REQUEUE_HOLD|0|4096|Resources
SUSPENDED|0|8192|None
"""
    assert count_jobs(parse_jobs(text)) == {
        "jobs_running": 2,
        "jobs_queued": 6,
        "jobs_held": 4,
        "jobs_exiting": 1,
        "cpu_queued": 8 + 16 + 32,
    }


@pytest.mark.parametrize(
    ("states", "counts"),
    [
        ("RUNNING CONFIGURING RESIZING SIGNALING STOPPED", [5, 0, 0, 0]),
        ("PENDING REQUEUED REQUEUE_FED EXPEDITING", [0, 4, 0, 0]),
        ("REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT", [0, 0, 3, 0]),
        ("COMPLETING STAGE_OUT", [0, 0, 0, 2]),
        ("SUSPENDED REVOKED COMPLETED CANCELLED FAILED TIMEOUT NODE_FAIL", [0, 0, 0, 0]),
        ("PREEMPTED BOOT_FAIL DEADLINE OUT_OF_MEMORY", [0, 0, 0, 0]),
        ("RUNNING RUNNING PENDING ?", [2, 1, None, None]),
    ],
)
def test_every_job_state(states, counts):
    found = count_jobs(parse_jobs("".join(map(squeue_line, states.split()))))
    assert [found[f"jobs_{key}"] for key in ("running", "queued", "held", "exiting")] == counts


@pytest.mark.parametrize(
    ("job", "cores"),
    [
        ({"sharing": "NO|"}, 8 + 8),
        ({"sharing": "OK|"}, 2),
        ({"sharing": "USER|"}, 2),
        ({"sharing": "NO|NO"}, 2),  # an ordinary job since 26.05
        ({"sharing": "NO|NODE"}, 8 + 8),
        ({"sharing": "NO|", "nodes": 3, "cpus": 3}, 8 + 8 + 32),
        ({"sharing": "NO|", "nodes": 1, "cpus": 20}, 32),
        ({"sharing": "NO|", "queue": "big"}, 64 + 64),
        ({"sharing": "NO|", "queue": "a,big"}, 8 + 8),
    ],
)
def test_an_exclusive_job_waits_for_the_smallest_nodes_that_hold_it(job, cores):
    text = "".join(scontrol_line(f"n{n}", cpus=cpus) for n, cpus in enumerate((32, 8, 8)))
    text += "".join(scontrol_line(name, cpus=64).replace("=a,b", "=big") for name in "xy")
    jobs = parse_jobs(squeue_line("PENDING", **{"cpus": 2, "nodes": 2} | job))
    assert count_jobs(with_whole_nodes(jobs, parse_nodes(text)))["cpu_queued"] == cores


@pytest.mark.parametrize("text", ["CLUSTER: other\n", "PENDING|9|many|Priority\n", "RUNNING|9"])
def test_unreadable_jobs(text):
    with pytest.raises(SchedulerError, match="not a job"):
        parse_jobs(text)
