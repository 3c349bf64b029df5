from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.collect import pbs, slurm
from clusteruse.collect.counting import Node, count_nodes
from clusteruse.collect.sacct import FIELDS
from tests.support.needs import ROOT


@st.composite
def nodes(draw):
    cpus = draw(st.integers(0, 64))
    used = draw(st.just(0) | st.integers(0, cpus))
    return Node(
        host=draw(st.sampled_from("abcdef")),
        cpus=cpus,
        cpus_used=used,
        cpus_reserved=draw(st.integers(0, 80)),
        has_job=used > 0,
        out_of_service=draw(st.booleans()),
    )


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(nodes(), min_size=1, max_size=12))
def test_no_node_or_core_counts_twice_in_any_order(cluster):
    counts = count_nodes(cluster)
    assert counts["nodes_running"] + counts["nodes_offline"] <= counts["nodes_total"]
    assert (
        counts["cpu_used"] + counts["cpu_offline"] + counts["cpu_reserved"] <= counts["cpu_total"]
    )
    assert count_nodes(cluster[::-1]) == counts


def test_a_share_of_no_cores_is_unknown():
    assert count_nodes([Node("a", cpus=0)])["cpu_percent"] is None


def test_one_unknown_makes_the_sum_unknown():
    counts = count_nodes([Node("a", 8, gpus=2, gpus_used=1), Node("b", 8, gpus=2, gpus_used=None)])
    assert (counts["gpu_used"], counts["gpu_total"]) == (None, 4)


def test_the_manual_gives_every_state_and_stored_field():
    manual = (ROOT / "docs/reference/samples.md").read_text()
    names = {*slurm._JOB_STATES, *slurm._MARKS, *slurm._POWER_SAVING, *pbs._JOB_STATES}
    for scheduler in (slurm, pbs):
        names |= scheduler._IN_SERVICE | scheduler._RESERVED | scheduler._OUT_OF_SERVICE
    assert [name for name in names if f"`{name.lower()}`" not in manual.lower()] == []
    history = (ROOT / "docs/reference/slurm-history.md").read_text()
    assert " ".join(FIELDS) in " ".join(history.split())
