import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.collect.counting import count_jobs, count_nodes
from clusteruse.collect.records import SchedulerError
from clusteruse.collect.slurm import parse_jobs, parse_nodes
from tests.collect.outputs import scontrol_line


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
        ("Gres=gpu:2,shard:64,gpumem:no_consume:9 GresUsed=gpu:0,shard:3", ("", ""), (0, 2)),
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
        (scontrol_line(state="NOVEL"), "unknown state 'NOVEL'"),
        (scontrol_line(used="-1"), "CPUAlloc of node n1 is '-1'"),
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


@pytest.mark.parametrize("text", ["CLUSTER: other\n", "PENDING|9|many|Priority\n", "RUNNING|9"])
def test_unreadable_jobs(text):
    with pytest.raises(SchedulerError, match="not a job"):
        parse_jobs(text)
