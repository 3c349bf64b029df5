"""Down nodes and waiting jobs, on a morning short enough to work out by eye."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.questions import nodes
from clusteruse.settings import Maintenance
from clusteruse.windows import find_window
from tests.support.causes import down, line, listed, most_failing, up, waiting
from tests.support.logs import load, steady, write
from tests.support.pages import opened, rows, said

# Every half hour from 06:00 to 11:30, so the data ends at noon.
SAMPLES = steady("2025-06-06 06:00", 12, 30, "jobs_queued=4, cpu_used=1")
NODES = [
    down("06:00", "old", None),
    listed("06:00", 1),
    down("07:00", "a", "fan", since="06:45", queues=["x"]),
    down("07:30", "a", "fan ordered", since="06:45", queues=["x"]),
    up("08:00", "a"),
    down("09:00", "b", "upgrade", queues=["y"]),
    up("10:00", "b"),
    down("11:00", "a", "**disk**", since="07:00", queues=["x"]),  # but it was seen up since
]


def view(folder, lines, start=None, end=None, samples=SAMPLES, pick=(), **options):
    write(folder / "day.log", *samples)
    write(folder / "why", *lines)
    dataset = load(folder, **options)
    series = dataset.sampled[dataset.choose(*pick)]
    bounds = (clock and f"2025-06-06 {clock}" for clock in (start, end))
    return dataset, series, find_window(series, "all", *bounds)


def at(hour, minute=0):
    return datetime(2025, 6, 6, hour, minute)


@pytest.mark.parametrize(("zone", "behind"), [(None, 0), ("Europe/Berlin", 2)])
def test_times_down_are_on_the_clock_of_the_samples(tmp_path, zone, behind):
    found = nodes.nodes_down_during(*view(tmp_path, NODES, "07:45", "09:00", timezone=zone))
    assert found.rows() == [
        ("old", at(6 - behind), None, None),
        ("a", at(6 - behind, 45), at(8 - behind), "fan ordered"),
    ]


def test_a_window_gets_the_reason_of_its_time(tmp_path):
    found = nodes.nodes_down_during(*view(tmp_path, NODES, "06:30", "07:15"))
    assert found["reason"].to_list() == [None, "fan"]


def test_down_now(tmp_path):
    found = nodes.down_now(*view(tmp_path, NODES)[:2]).drop("state")
    assert found.rows() == [
        ("a", at(11), "**disk**", True, 0.5 * 3600),
        ("old", at(6), None, False, 5.5 * 3600),
    ]


def test_most_failing(tmp_path):
    assert most_failing(*view(tmp_path, NODES)).rows() == [
        ("a", 2, 1.25 + 1, "**disk**"),
        ("b", 1, 1, "upgrade"),
    ]
    assert most_failing(*view(tmp_path, NODES, "07:30", "11:15")).rows() == [
        ("b", 1, 1, "upgrade"),
        ("a", 1, 0.5 + 0.25, "**disk**"),
    ]


def test_maintenance_is_no_failure(tmp_path):
    windows = [(at(7, 30), at(9, 30)), (at(7, 45), at(8)), (at(10), at(12), "another cluster")]
    reserved = down("11:30", "c", state="maintenance")
    planned = tuple(Maintenance(*window) for window in windows)
    found = view(tmp_path, [*NODES, reserved], maintenance=planned, timezone="Europe/Berlin")
    assert most_failing(*found).rows() == [("a", 2, 0.75 + 1, "**disk**")]


def test_a_node_that_is_listed_again_has_not_failed_again(tmp_path):
    lines = [listed("06:00"), down("10:00", "a"), line("node-gone", "10:30", node="a")]
    found = most_failing(*view(tmp_path, [*lines, down("11:00", "a")]))
    assert found.rows() == [("a", 1, 0.5 + 1, "fan")]


def test_a_list_that_lost_lines_brings_no_node_back(tmp_path):
    for number, still_down in ((0, []), (1, ["a"])):
        found = view(tmp_path, [down("10:00", "a"), listed("11:00", number)])
        assert nodes.down_now(*found[:2])["node"].to_list() == still_down


def test_outside_the_record_nothing_is_known(tmp_path):
    lines = [listed("08:00"), down("08:30", "a"), waiting("08:00", {"Priority": 1})]
    for window in (("06:00", "08:00"), ("09:30", "12:00")):
        found = view(tmp_path, lines, *window)
        assert (most_failing(*found), nodes.wait_reasons(*found)) == (None, None)
        assert nodes.nodes_down_during(*found).is_empty()
    assert most_failing(*view(tmp_path, lines)).rows() == [("a", 1, 1, "fan")]


def test_each_cluster_and_queue_has_its_own(tmp_path):
    names = ("cluster=one", "cluster=one, queue=x", "cluster=two")
    samples = [f"{sample}, {name}" for sample in SAMPLES for name in names]
    lines = [text[:-1] + ', "cluster": "one"}' for text in NODES]
    lines += [listed("06:00", cluster="two"), down("11:00", "z", cluster="two"), down("11:00", "u")]

    def names(*pick):
        found = view(tmp_path, lines, samples=samples, pick=pick)
        return nodes.node_list(nodes.nodes_down_during(*found)["node"])

    assert (names("one"), names("one", "x"), names("two")) == ("a,b,old", "a,old", "z")


WAITS = [
    waiting("06:00", {"Priority": 3, "Resources": 1}),  # holds for 06:00 and 06:30
    waiting("10:00", {}),
    waiting("10:30", {"Priority": 99}),  # a sample that failed
    waiting("11:00", {"Priority": 2}),  # 11:00 and 11:30
    waiting("11:00", {"Priority": 50}, queue="x"),
]


def test_wait_reasons(tmp_path):
    samples = [text.replace("=4", "=") if "10:30" in text else text for text in SAMPLES]
    found = view(tmp_path, WAITS, samples=samples)
    reasons = nodes.wait_reasons(*found)
    assert reasons.drop("share").rows() == [
        ("Priority", "Jobs of higher priority go first", (3 + 3 + 2 + 2) / 5, 2),
        ("Resources", "Not enough free cores, memory or GPUs", (1 + 1) / 5, 0),
    ]
    assert reasons["share"].to_list() == pytest.approx([100 * 10 / 12, 100 * 2 / 12])
    assert nodes.wait_coverage_percent(*found) == pytest.approx(100 * 5 / 12)
    assert nodes.wait_reasons(*view(tmp_path, WAITS[:1]))["now"].to_list() == [None, None]
    assert nodes.wait_reasons(*view(tmp_path, WAITS, "10:00", "10:30")).is_empty()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("", ""),
        ("n002 gpu3 n001 n003 n005 n001", "gpu3,n[001-003,005]"),
        ("n9 n10 n11 n09 n", "n,n[9,09-11]"),
        ("r1n1 r1n2 r2n1", "r1n[1-2],r2n1"),
        ("c1.hpc2.org c2.hpc2.org login", "c[1-2].hpc2.org,login"),
    ],
)
def test_node_list(names, expected):
    assert nodes.node_list(names.split()) == expected


@settings(derandomize=True, deadline=None, database=None)
@given(st.sets(st.text("0189", min_size=1, max_size=3), min_size=2))
def test_a_node_list_expands_to_its_names(numbers):
    spans = [s.split("-") for s in nodes.node_list(f"n{n}" for n in numbers)[2:-1].split(",")]
    expanded = [f"{n:0{len(s[0])}}" for s in spans for n in range(int(s[0]), int(s[-1]) + 1)]
    assert sorted(expanded) == sorted(numbers)


def shown(folder, lines, **url):
    view(folder, lines)
    return opened(folder, **url)


@pytest.mark.slow
def test_the_page_and_the_tab(tmp_path):
    lines = NODES + [down("11:30", f"n{number}", "power") for number in (1, 2, 3)] + WAITS
    page = shown(tmp_path, lines, page="nodes")
    assert "5 nodes down now" in said(page)
    assert [[row["node"], row["since"], row["seconds"]] for row in rows(page, "Nodes down")] == [
        ["n[1-3]", "2025-06-06 11:30", "0 s"],
        ["a", "2025-06-06 11:00", "30 min"],
        ["old", "before 2025-06-06 06:00", "over 5.5 h"],
    ]
    assert [row["node"] for row in rows(page, "Nodes")] == ["a", "b", "n1", "n2", "n3", "old"]
    waits = rows(opened(tmp_path, page="capacity", panel="queue"), "Reasons for waiting")
    assert [row["reason"] for row in waits] == ["Priority", "Resources"]


@pytest.mark.slow
def test_without_data_or_with_old_data(tmp_path):
    page = shown(tmp_path / "none", [], page="capacity", panel="queue")
    assert "These logs do not say what jobs wait for" in said(page)
    page = shown(tmp_path / "old", NODES[:2], page="nodes")
    assert "1 node down on 2025-06-06 06:00, when the record ends" in said(page)
