"""The board, its history and `clusteruse gpus`, on lines whose sums can be checked by eye."""

import json
from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.questions.gpus import history as history_module
from clusteruse.questions.gpus.board import board, shares_of
from clusteruse.questions.gpus.history import history
from clusteruse.questions.gpus.report import user_places
from clusteruse.questions.gpus.usage import bucket_means, thinned, totals
from clusteruse.settings import Settings
from clusteruse.site import Site
from clusteruse.windows import Window, period_window
from tests.support.gpu_lines import START, polls
from tests.support.logs import cli, load, write

BOARD = """\
,server,device,timestamp,username
0,zeta,0,2024-03-01 10:00:00,"ann, bob, ann"
1,zeta,1,2024-03-01 10:00:00,
2,alpha,0,2024-03-01 09:58:00,bob
3,old,0,2024-03-01 08:00:00,
"""


def gpus(*arguments):
    result = cli("gpus", "--json", *arguments)
    assert result.code == 0, result.err
    return json.loads(result.out)


def minutes(first, last):
    return Window(START + timedelta(minutes=first), START + timedelta(minutes=last))


def test_a_board_keeps_its_order_splits_shares_and_frees_nothing_on_a_stale_server(tmp_path):
    path = write(tmp_path / "gpus.csv", *BOARD.splitlines())
    found = gpus(path)
    assert [gpu["server"] for gpu in found["gpus"]] == ["zeta", "zeta", "alpha", "old"]
    shares = {"ann": 2 / 3, "bob": 4 / 3, "FREE": 1, "not reporting": 1}
    assert found["shares"] == pytest.approx(shares)
    assert found["last_updated"] == "2024-03-01T08:00:00"
    assert (found["gpu_hours"], found["energy_kwh"]) == ({}, None)
    assert [(gpu["server"], gpu["device"]) for gpu in gpus(path, "--free")["gpus"]] == [
        ("zeta", "1")
    ]
    table = cli("gpus", path)
    assert "1 of 4 GPUs free" in table.out and "Not reporting: old" in table.out
    assert "What was free then may not be now" in table.err


def test_a_board_beside_its_history_keeps_its_order_and_drops_a_server_that_has_left(tmp_path):
    head, *rows = BOARD.splitlines()
    earlier = [f"{row},2024-03-01 09:00:01" for row in (*rows, "4,gone,0,2024-03-01 07:00:00,")]
    later = [f"{row},2024-03-01 10:00:01" for row in rows]
    write(tmp_path / "history.csv", f"{head},polling_timestamp", *earlier, *later)
    write(tmp_path / "gpus.csv", head, *rows)
    assert [gpu["server"] for gpu in gpus(tmp_path)["gpus"]] == ["zeta", "zeta", "alpha", "old"]


def test_a_fault_or_a_gpu_that_has_gone_is_never_free(tmp_path):
    lines = [*polls("g10", 0, "", 0, 2), *polls("g10", 1, "", 0, 1), *polls("g2", 0, "")]
    found = gpus(write(tmp_path / "a", *lines, '2024-03-01 00:10:00, host=g2, gpu=, fault="hung"'))
    assert [(g["server"], g["state"]) for g in found["gpus"]] == [
        ("g2", "stale"),
        ("g10", "free"),
        ("g10", "stale"),
    ]
    assert found["not_reporting"] == [
        {"server": "g2", "last_read": "2024-03-01T00:00:00", "fault": "hung"}
    ]


def test_a_clock_that_runs_ahead_makes_no_other_server_stale(tmp_path):
    now = datetime.now()
    lines = [*polls("a", 0, "", start=now), *polls("b", 0, "", 120, start=now)]
    found = board(load(write(tmp_path / "a", *lines, *polls("c", 0, "", -60, start=now))))
    assert [server.stale for server in found.servers] == [False, False, True]
    assert found.outdated() is None


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.lists(st.sampled_from(["a", "b", "FREE"]))), min_size=1
    )
)
def test_shares_sum_to_the_gpu_count(tmp_path_factory, held):
    lines = [
        line
        for gpu, (host, users) in enumerate(held)
        for line in polls(f"g{host}", gpu, " ".join(users[:7]), 20 * host, 6)
    ]
    dataset = load(write(tmp_path_factory.mktemp("shares") / "a", *lines))
    now, past = board(dataset), history(dataset)
    assert sum(now.shares.values()) == pytest.approx(len(held))
    for server in now.servers:
        count = sum(f"g{host}" == server.name for host, _ in held)
        assert sum(shares_of(server.gpus).values()) == pytest.approx(count)
    # Each GPU was read for an hour, and all of them from minute 40 to 60.
    assert sum(totals(past, period_window(past, "all")).hours.values()) == pytest.approx(len(held))
    layers = bucket_means(past, minutes(40, 60), 1).layers.values()
    assert sum(layers).to_list() == pytest.approx([len(held)] * 2)


@pytest.mark.parametrize("batch", [5, 1_000_000])
def test_hours_and_energy_leave_out_gaps_and_unknown_power(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(history_module, "_BATCH", batch)
    monkeypatch.setattr(history_module, "_IN_CACHE", batch)
    watts = ", power_w=200.1"
    lines = [*polls("a", 0, "ann", 0, 6, more=watts), *polls("a", 0, "ann bob", 300, 6, more=watts)]
    path = write(
        tmp_path / "a", *lines, *polls("b", 0, "", 302, 6, util=50), *polls("b", 1, "", 302, 6)
    )
    found = gpus(path)
    assert found["gpu_hours"] == {"ann": 1.5, "in use, user unknown": 1, "bob": 0.5}
    assert found["energy_kwh"] == pytest.approx(2 * 0.2001)
    assert found["power_coverage_percent"] == pytest.approx(50)
    assert found["gpus"][0]["power_w"] == 200.1
    cut = gpus(path, "--from", "2024-03-01 00:45", "--to", "2024-03-01 02:00")
    assert (cut["gpu_hours"], cut["energy_kwh"]) == ({"ann": 0.25}, pytest.approx(0.2001 / 4))


def test_means_add_up_servers_that_are_polled_apart_and_keep_gaps(tmp_path):
    lines = [*polls("a", 0, "ann", 0, 3), *polls("a", 0, "", 60, 2), *polls("b", 0, "bob", 5, 2)]
    stack = bucket_means(history(load(write(tmp_path / "a", *lines))), minutes(0, 80), 1)
    assert {name: values.to_list() for name, values in stack.layers.items()} == {
        "ann": [1, 1, 1, None, None, None, 0, 0],
        "other users": [0.5, 1, 0.5, None, None, None, 0, 0],
        "FREE": [0, 0, 0, None, None, None, 1, 1],
    }


def test_thinning_picks_polls_strictly_over_three_hours_apart(tmp_path):
    """Of hours 0 to 8 it keeps 8, 4 and 0. The table names no servers, and has two GPUs."""
    rows = [
        f"2024-03-01 0{hour}:00:00,{user}"
        for hour in range(9)
        for user in ("ann", {4: "bob", 5: "ann"}.get(hour, ""))
    ]
    path = write(tmp_path / "history.csv", "polling_timestamp,username", *rows)
    stack = thinned(history(load(path)), minutes(0, 540), 5)
    assert [time.hour for time in stack.edges] == [0, 4, 8, 9]
    layers = {name: values.to_list() for name, values in stack.layers.items()}
    assert layers == {"ann": [1, 1, 1], "bob": [0, 1, 0], "FREE": [1, 0, 1]}
    found = gpus(path)
    assert (found["gpu_hours"], found["shares"]) == ({"ann": 10, "bob": 1}, {"ann": 1, "FREE": 1})
    # Beside a board, the same GPUs count once.
    both = gpus(path, write(tmp_path / "gpus.csv", *BOARD.splitlines()))
    assert (both["gpu_hours"], len(both["gpus"])) == ({"ann": 10, "bob": 1}, 4)


def test_idle_is_held_known_and_long(tmp_path):
    """The newest poll is at minute 180."""
    lines = [
        *polls("a", 0, "ann", 0, 6),
        *polls("a", 0, "ann", 60, 13, util=5),
        *polls("a", 1, "bob", 0, 9, util=0),
        *polls("a", 1, "bob", 100, 9, util=0),  # one poll was missed
        *polls("a", 2, "exactly", 0, 12),
        *polls("a", 2, "exactly", 120, 7, util=0),
        *polls("a", 3, "mig", 0, 19, util=0, more=", mig=1"),
        *polls("a", 4, "unknown", 0, 19, util=""),
        *polls("a", 5, "", 0, 19),
        *polls("a", 6, "before", 0, 16, util=0),
        *polls("a", 6, "after", 160, 3, util=0),
        *polls("stale", 0, "cy", 0, 12, util=0),
    ]
    found = gpus(write(tmp_path / "a", *lines))["idle"]
    assert [(each["users"], each["since"][11:16], each["gpu_hours"]) for each in found] == [
        (["bob"], "00:00", pytest.approx(170 / 60)),
        (["ann"], "01:00", 2),
    ]


def test_the_command_names_missing_hosts_and_refuses_what_it_cannot_use(tmp_path):
    path = write(tmp_path / "logs" / "a", *polls("g1", 0, "ann"))
    roster = write(tmp_path / "roster.yaml", "hosts: {g1: , g2: }")
    assert (gpus(path, "--roster", roster)["missing"], gpus(path)["missing"]) == (["g2"], None)
    for arguments, cause in (
        ([path, "--roster", tmp_path / "none.yaml"], "none.yaml"),
        ([path, "--from", "soon"], "--from"),
        ([write(tmp_path / "b", "2024-03-01 00:00, cpu_used=1, cpu_total=2")], "No GPU readings"),
    ):
        result = cli("gpus", *arguments)
        assert (result.code, result.out) == (2, "") and cause in result.err


def test_a_second_source_or_a_change_of_interval_loses_no_time(tmp_path):
    late = START + timedelta(seconds=10)
    write(tmp_path / "both" / "a", *polls("g1", 0, "ann", count=25, every=5))
    write(tmp_path / "both" / "b", *polls("g1", 0, "ann", count=25, every=5, start=late))
    assert gpus(tmp_path / "both", "--to", "2024-03-01 02:00")["gpu_hours"] == {
        "ann": pytest.approx(2)
    }
    write(tmp_path / "c", *polls("g1", 0, "ann", count=6), *polls("g1", 0, "ann", 60, 60, every=1))
    assert gpus(tmp_path / "c")["gpu_hours"] == {"ann": pytest.approx(2)}


def test_a_history_counts_neither_a_nameless_copy_nor_a_frozen_server(tmp_path):
    write(tmp_path / "both" / "a", *polls("g1", 0, "ann", count=3, every=60))
    hours = [f"2024-03-01 0{hour}:00" for hour in range(3)]
    write(tmp_path / "both" / "h.csv", "polling_timestamp,username", *(f"{h},ann" for h in hours))
    assert gpus(tmp_path / "both")["gpu_hours"] == {"ann": 3}
    rows = [row for h in hours for row in (f"{h},{h},s1,0,ann", f"{h},{hours[0]},s2,0,bob")]
    frozen = write(tmp_path / "h.csv", "polling_timestamp,timestamp,server,device,username", *rows)
    assert gpus(frozen)["gpu_hours"] == {"ann": 3}


def test_a_user_keeps_their_place_as_new_lines_arrive(tmp_path):
    site = Site(Settings(logs=(write(tmp_path / "board.csv", BOARD),)))
    assert user_places(site.refresh()) == {"bob": 0, "ann": 1}
    write(tmp_path / "board.csv", BOARD.replace(",bob\n", ",abe\n"))
    assert user_places(site.refresh()) == {"bob": 0, "ann": 1, "abe": 2}
