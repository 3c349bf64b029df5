"""Real output of nvidia-smi and gpustat gives the values that were read apart."""

import json
from collections import Counter
from datetime import datetime

import pytest

from logparse.gpus.records import MEASURES
from tests.support.logs import load
from tests.support.needs import real_data


@pytest.fixture(scope="module")
def expected():
    return json.loads(real_data("gpu/expected.json").read_text())


@pytest.fixture(scope="module")
def dataset():
    return load(real_data("gpu/expected.json").parent)


def rows_of(dataset, name):
    gpus = dataset.gpus
    return gpus.rows.filter(file=gpus.files.to_list().index(name)).to_dicts()


def readings(gpu):
    return {key: gpu[key] for key in ("name", *MEASURES)}


def those(expected, ending):
    found = {name: right for name, right in expected.items() if name.endswith(ending)}
    assert found
    return found.items()


def test_every_gpu_is_kept(dataset, expected):
    # 15 in eleven XML files, 5 in CSV and 4 in gpustat's.
    assert dataset.counts == {
        "lines": 24,
        "kept": 24,
        "duplicates": 0,
        "conflicts": 0,
        "rejected": 0,
    }
    unread = {file for file, _ in dataset.skipped} & expected.keys()
    assert {*dataset.gpus.files, *unread} == expected.keys() - {"_about"}


def test_xml(dataset, expected):
    for name, right in those(expected, ".xml"):
        rows = rows_of(dataset, name)
        for place, (row, gpu) in enumerate(zip(rows, right["gpus"], strict=True)):
            assert readings(row) == pytest.approx(readings(gpu)), name
            assert (row["server"], row["device"]) == (name[4:-4], str(place))
            assert row["mig"] == (gpu["mig_mode"] == "Enabled")
            if right["timestamp"]:
                assert row["time"] == datetime.strptime(right["timestamp"], "%a %b %d %H:%M:%S %Y")


@pytest.mark.parametrize(
    ("name", "in_use"),
    [
        ("tesla-t4", [True]),  # python, with no load
        ("rtx-3080-v12", [False]),  # five processes, all graphics
        ("nvidia_smi_out_of_order", [True, True, False, False]),
        ("nvidia_smi_outdated_gpu", [None]),  # no readings at all
    ],
)
def test_only_computing_holds_a_gpu(dataset, name, in_use):
    assert [row["in_use"] for row in rows_of(dataset, f"xml/{name}.xml")] == in_use


def test_query_gpu(dataset, expected):
    for name, right in those(expected, "query-gpu.csv"):
        (row,) = rows_of(dataset, name)
        assert readings(row) == pytest.approx(readings(right)), name
        assert row["time"] == datetime.strptime(right["timestamp"], "%Y/%m/%d %H:%M:%S.%f")
        assert row["mig"] == ("-mig_" in name)
        assert row["in_use"] == (right["util_pct"] != 0)


def test_lists_of_processes_are_passed_over(dataset, expected):
    for name, _ in those(expected, "compute-apps.csv"):
        assert "--query-compute-apps" in dict(dataset.skipped)[name]


def test_gpustat(dataset, expected):
    for name, right in those(expected, "2019.json"):
        rows, shares = rows_of(dataset, name), Counter()
        for row in rows:
            users = row["users"].split(", ") if row["in_use"] else ["FREE"]
            shares.update(dict.fromkeys(users, 1 / len(users)))
        assert [row["server"] for row in rows] == [right["server"]] * right["gpus"]
        assert shares == right["gpu_share_by_user"]
