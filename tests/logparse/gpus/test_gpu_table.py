"""nvidia-smi's plain table, appended in a loop."""

import gzip
import random
from datetime import datetime, timedelta

import pytest

from logparse.gpus import smi_table
from logparse.gpus.records import MEASURES
from tests.support.logs import load
from tests.support.smi import LAYOUTS, Card, table

TEN = datetime(2024, 3, 1, 10)
PYTHON, XORG = (("C", "python"),), (("G", "/usr/lib/xorg/Xorg"),)
LOST = "Unable to determine the device handle for GPU1: 0000:02:00.0: Unknown Error\n"
NO_DRIVER = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver"


def at(minutes):
    return TEN + timedelta(minutes=minutes)


@pytest.fixture
def read(tmp_path):
    def read(*texts):
        (tmp_path / "g1.log").write_text("".join(texts))
        dataset = load(tmp_path)
        assert dataset.skipped == []
        return dataset.gpus

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(read, layout):
    cards = [
        Card(0, 97, 30120, PYTHON, watts=281, celsius=66),
        Card(1, 0, 400, PYTHON, name="Tesla K80"),
        Card(2, 0, 12, XORG, watts="ERR!"),
        Card(3, "N/A", watts="N/A", celsius="N/A"),
    ]
    gpus = read(table(TEN, cards, layout))
    assert gpus.rows.select("device", "name", "in_use", *MEASURES).rows() == [
        ("0", "NVIDIA L40S", True, 97, 30120, 46068, 281, 66),
        ("1", "Tesla K80", True, 0, 400, 46068, 32, 30),
        ("2", "NVIDIA L40S", False, 0, 12, 46068, None, 30),
        ("3", "NVIDIA L40S", False, None, 3, 46068, None, None),
    ]
    assert set(gpus.rows["server", "time", "users", "fault"].rows()) == {("g1", TEN, None, None)}
    assert (gpus.counts["lines"], gpus.problems.height) == (4, 0)


def test_a_cut_name_stays_cut(read):
    gpus = read(table(TEN, [Card(0, name="NVIDIA A100-SXM4-80GB")], "470"))
    assert gpus.rows["name"].to_list() == ["NVIDIA A100-SXM4..."]


def test_a_gpu_that_shows_errors_or_cannot_list_its_processes_is_not_free(read):
    cards = [Card(0, "ERR!", name="ERR!"), Card(1, "N/A", celsius="ERR!"), Card(2, "N/A")]
    unlisted = "    2            Not Supported"
    gpus = read(table(TEN, cards).replace("  No running processes found", unlisted))
    assert gpus.rows["name", "in_use", "fault"].rows() == [
        (None, None, "ERR!"),
        ("NVIDIA L40S", None, "ERR!"),
        ("NVIDIA L40S", None, None),
    ]


def test_mig_devices_are_no_gpus_and_their_memory_holds_their_gpu(read):
    cards = [Card(n, "N/A", processes=PYTHON * (n == 0), mig="Enabled") for n in range(3)]
    gpus = read(table(TEN, cards, slices=[(0, 500), (0, 13), (1, 9000), (2, 13)]))
    assert gpus.rows["mig", "in_use", "mem_used_mib"].rows() == [
        (True, True, 3),
        (True, True, 3),
        (True, False, 3),
    ]


@pytest.mark.parametrize(
    "date", ["Fri Mar  1 09:59:59 CET 2024", "Fr 1. Mär 09:59:59 CET 2024", "== 1709283599 =="]
)
def test_a_date_above_each_table_is_a_heading(read, date):
    gpus = read(*(f"{date}\n{table(at(n), [Card(0)])}" for n in (0, 1)))
    assert (gpus.rows["time"].to_list(), gpus.counts["lines"]) == ([at(0), at(1)], 2)


def test_messages_between_tables_are_listed_and_after_the_last_are_a_fault(read):
    first, failure = table(TEN, [Card(0)]), f"{NO_DRIVER}. Make sure that it is installed.\n"
    gpus = read(failure * 200, first, failure * 3, table(at(9), [Card(0)]), failure * 2)
    assert gpus.rows["time", "device", "fault"].rows() == [
        (TEN, "0", None),
        (at(9), "0", None),
        (at(9), None, NO_DRIVER),
    ]
    assert gpus.problems["line", "text"].rows() == [
        (line, failure.strip()) for line in (1, 201 + first.count("\n"))
    ]


def test_a_warning_or_a_gpu_that_was_already_lost_is_no_fault_of_the_server(read):
    two = table(TEN, [Card(0), Card(2)], indexes=[0, 2])
    gpus = read(LOST, two, "WARNING: infoROM is corrupted at gpu 0000:01:00.0\n", LOST)
    assert gpus.rows["device", "fault"].rows() == [("1", "Unknown Error"), ("0", None), ("2", None)]
    assert gpus.counts["rejected"] == 1


def test_tables_that_all_lack_their_processes_go_by_load(read):
    heads = (table(at(n), [Card(0, 50), Card(1)]).split("\n  ")[0] + "\n" for n in (0, 1))
    assert read(*heads).rows["in_use"].to_list() == [True, False] * 2


def test_a_text_that_only_quotes_a_table_is_no_log(tmp_path):
    (tmp_path / "notes.txt").write_text("Then check the driver.\n" * 20 + table(TEN, [Card(0)]))
    assert load(tmp_path).gpus is None


@pytest.mark.parametrize("seed", range(25))
def test_any_loop_gives_its_whole_tables_and_lists_the_cut_ones(tmp_path, seed):
    chance, text, expected, cut = random.Random(seed), "", [], 0
    layout, size = chance.choice(LAYOUTS), chance.randint(1, 8)
    for minute in range(chance.choice([3, 10, 120])):
        cards = [
            Card(n, chance.choice([0, 0, 7, 100]), 9, chance.choice([(), PYTHON, XORG]))
            for n in range(size)
        ]
        whole = table(at(minute), cards, layout)
        if minute and chance.random() < 0.2:
            text += whole[: chance.randrange(whole.index("Driver"), len(whole) - 1)]
            cut += 1
        else:
            text += whole
            expected += [
                (at(minute), str(c.slot), c.load, c.load > 0 or c.processes == PYTHON)
                for c in cards
            ]
    (tmp_path / "g1").write_bytes(chance.choice([bytes, gzip.compress])(text.encode()))
    gpus = load(tmp_path).gpus
    assert gpus.rows["time", "device", "util_pct", "in_use"].rows() == expected
    assert (gpus.counts["lines"], gpus.counts["rejected"]) == (len(expected) + cut, cut)


@pytest.mark.parametrize("kept", [12, 50, 130])
def test_a_table_that_is_cut_in_its_first_lines_spoils_no_other(read, kept):
    first, second, third = (table(at(n), [Card(0)]) for n in range(3))
    assert read(first, second[:kept], third).rows["time"].to_list() == [at(0), at(2)]


def test_a_block_is_cut_only_between_tables():
    first, second = table(TEN, [Card(0)]), LOST + table(at(1), [Card(0)])
    block = (first + second).encode()
    ends = {smi_table._last_start(block[:end]) for end in range(len(block))}
    assert ends == {0, len(first)}


def test_a_table_pasted_with_no_break_spaces(read):
    gpus = read(table(TEN, [Card(0, 97, 30120, PYTHON)]).replace("  ", "\xa0 "))
    assert gpus.rows["time", "util_pct", "mem_used_mib"].rows() == [(TEN, 97, 30120)]


def test_labelled_lines_are_rejected_with_their_cause(read):
    labelled = "".join(f"g2: {line}\n" for line in table(at(5), [Card(0)]).splitlines())
    gpus = read(table(TEN, [Card(0)]), labelled)
    assert gpus.rows["time"].to_list() == [TEN]
    assert ["pdsh" in reason for reason in gpus.problems["reason"]] == [True]
