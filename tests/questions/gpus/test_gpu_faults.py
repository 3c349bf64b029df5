"""A GPU that fails or drops out, in every format; and holders in any order."""

import json
from datetime import datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from clusteruse.settings import Settings
from clusteruse.web.service.metrics import GPU_HELP, metrics_response
from tests.support import smi
from tests.support.gpu_lines import START, polls
from tests.support.logs import cli, load, write
from tests.support.needs import ROOT
from tests.support.smi import Card

CASES = ROOT / "tests/cases"
THREE = [Card(0), Card(1), Card(2, 95)]
WRITERS = [smi.table, smi.xml, smi.query, smi.gpustat]


def gpus(*arguments):
    result = cli("gpus", "--json", *arguments)
    assert result.code == 0, result.err
    return json.loads(result.out)


def states(report):
    return [(gpu["device"], gpu["state"]) for gpu in report["gpus"]]


def logged(folder, writer, *readings, every=timedelta(minutes=5)):
    """A file for each poll, so that nothing can lean on a file's earlier lines."""
    for n, cards in enumerate(readings):
        time = START + n * every
        write(folder / f"g1-{time:%Y%m%dT%H%M%S}.log", writer(time, cards))
    return folder


def test_a_gpu_that_vanishes_stays_on_the_board():
    found = gpus(CASES / "gpu-vanishes")
    assert states(found) == [("0", "free"), ("1", "stale"), ("2", "in_use")]
    assert found["shares"] == {"FREE": 1, "in use, user unknown": 1, "not reporting": 1}
    assert (found["gpus"][1]["util_pct"], found["not_reporting"]) == (None, [])
    assert found["gpus_not_reporting"] == [
        {"server": "g1", "device": "1"}
        | {"last_read": "2024-03-01T10:25:00", "fault": "no longer listed"}
    ]
    assert states(gpus(CASES / "gpu-vanishes", "--free")) == [("0", "free")]
    said = cli("gpus", CASES / "gpu-vanishes", "--free").out
    assert "1 of 3 GPUs free" in said and "Not reporting: g1 GPU 1, last read" in said


@pytest.mark.slow
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("lost", range(3))
@pytest.mark.parametrize("seconds", [1, 300])
def test_the_others_keep_their_numbers_though_the_driver_closes_the_gap(
    tmp_path, writer, lost, seconds
):
    two = [card for card in THREE if card.slot != lost]
    found = gpus(logged(tmp_path, writer, THREE, THREE, two, every=timedelta(seconds=seconds)))
    expected = [("0", "free"), ("1", "free"), ("2", "in_use")]
    expected[lost] = (str(lost), "stale")
    assert states(found) == expected
    busy = (2 if lost == 2 else 3) * seconds / 3600
    assert found["gpu_hours"] == {"in use, user unknown": pytest.approx(busy)}


@pytest.mark.parametrize(
    ("slots", "days", "expected"),
    [
        ([[0, 1, 2], [0, 2], [2]], 1, ["stale", "stale", "in_use"]),
        ([[0, 1, 2], [0, 2], [0, 1, 2]], 1, ["free", "free", "in_use"]),
        ([[0, 2], [0, 1, 2]], 1, ["free", "free", "in_use"]),
        ([[0, 1, 2], [0, 2], [0, 2, 3]], 1, ["free", "in_use", "free"]),
        ([[0, 1, 2], [0, 2], [0, 2]], 15, ["free", "stale", "in_use"]),
        ([[0, 1, 2], [0, 2], [0, 2]], 16, ["free", "in_use"]),
    ],
)
def test_gpus_that_return_are_replaced_or_stay_away(tmp_path, slots, days, expected):
    readings = ([[*THREE, Card(3)][slot] for slot in poll] for poll in slots)
    found = gpus(logged(tmp_path, smi.xml, *readings, every=timedelta(days=days)))
    assert states(found) == [(str(n), state) for n, state in enumerate(expected)]


@pytest.mark.parametrize(
    ("writer", "error"),
    [(smi.table, "ERR!"), (smi.xml, "GPU requires reset"), (smi.query, "[GPU is lost]")],
)
def test_a_gpu_that_answers_with_an_error_is_not_reporting(tmp_path, writer, error):
    failed = [Card(0), Card(1, error)]
    found = gpus(logged(tmp_path, writer, failed, failed))
    assert states(found) == [("0", "free"), ("1", "stale")]
    assert [each["fault"] for each in found["gpus_not_reporting"]] == [error.strip("[]")]
    assert load(tmp_path).problems.is_empty()


def test_a_message_above_a_lone_report_names_the_lost_gpu(tmp_path):
    lost = "Unable to determine the device handle for GPU1: 0000:02:00.0: GPU is lost.  Reboot"
    found = gpus(write(tmp_path / "g1.xml", lost, smi.xml(START, THREE[::2])))
    assert states(found) == [("0", "free"), ("1", "stale"), ("2", "in_use")]


def test_a_history_table_keeps_a_gpu_whose_server_is_still_polled(tmp_path):
    rows = [f"2024-03-01 10:00,g1,{n},ana" for n in range(3)]
    rows += [f"2024-03-01 10:05,g1,{n},ana" for n in range(2)]
    found = gpus(write(tmp_path / "h.csv", "polling_timestamp,server,device,username", *rows))
    assert found["shares"] == {"ana": 2, "not reporting": 1}


def test_a_gpu_under_a_new_label_is_not_counted_twice(tmp_path):
    lines = [*polls("g1", "GPU-a", "", 0, 2), *polls("g1", 0, "", 20, 2)]
    assert states(gpus(write(tmp_path / "a", *lines))) == [("0", "free")]


@pytest.mark.parametrize(("age", "expected"), [(11, [1, 1, 1, 0]), (120, [0, 0, 3, 0])])
def test_metrics_count_it_as_stale(tmp_path, age, expected):
    start = datetime.now() - timedelta(minutes=age)
    lines = [
        line
        for gpu, (users, count) in enumerate([("", 2), ("ana", 2), ("", 1)])
        for line in polls("g1", gpu, users, 0, count, start=start)
    ]
    text = metrics_response(Settings(logs=(write(tmp_path / "a", *lines),))).body.decode()
    found = {family.name: family.samples for family in text_string_to_metric_families(text)}
    devices = {s.labels["state"]: s.value for s in found["clusteruse_gpu_devices"]}
    assert devices == dict(zip(("free", "in_use", "stale", "unknown"), expected, strict=True))
    (read,) = found["clusteruse_gpu_reading_age_seconds"]
    assert read.value == pytest.approx((age - 10) * 60, abs=30)
    assert all(f"`{name}`" in (ROOT / "docs/reference/service.md").read_text() for name in GPU_HELP)


def test_holders_in_another_order_are_still_idle():
    (idle,) = gpus(CASES / "gpu-user-order")["idle"]
    assert (idle["since"], idle["gpu_hours"]) == ("2024-03-01T00:00:00", pytest.approx(170 / 60))


def test_a_holder_listed_again_is_still_idle_and_a_new_one_is_not(tmp_path):
    lines = [
        line
        for gpu, later in enumerate(["ben ana ana", "ana ben cy"])
        for first, count, users in [(0, 12, "ana ben"), (120, 1, later)]
        for line in polls("g1", gpu, users, first, count, util=0)
    ]
    idle = gpus(write(tmp_path / "a", *lines))["idle"]
    assert [(each["device"], each["gpu_hours"]) for each in idle] == [("0", 2)]


@pytest.mark.parametrize("columns", [("", ""), (",server,device", ",g1,0")])
def test_a_second_copy_with_holders_in_another_order_is_a_duplicate(tmp_path, columns):
    for name, users in (("a", "ana, ben"), ("b", "ben, ana")):
        rows = (f'2024-03-01 0{hour}:00,"{users}"{columns[1]}' for hour in (0, 1))
        write(tmp_path / name, f"polling_timestamp,username{columns[0]}", *rows)
    found = gpus(tmp_path)
    assert (found["gpu_hours"], found["rows"]["duplicates"]) == ({"ana": 1, "ben": 1}, 2)
