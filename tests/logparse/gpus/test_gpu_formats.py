"""The board, its history, nvidia-smi and gpustat."""

import gzip
import json
import os
import pickle
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logparse.batch import Origin
from logparse.gpus.records import MEASURES
from tests.support.logs import load, write
from tests.support.needs import ROOT

SAMPLES = {
    file.name.removeprefix("synthetic-"): file for file in (ROOT / "log/sample/gpus").iterdir()
}
NONE = (None,) * 5
QUERY = "timestamp, index, utilization.gpu [%], memory.used [MiB]"


def table(path, *columns, **settings):
    return load(path, **settings).gpus.rows.select(columns).rows()


@pytest.mark.parametrize(
    ("name", "count", "last"),
    [
        ("board.csv", 3, [("b2", "0", "ada, ben", True, *NONE), ("b2", "1", None, False, *NONE)]),
        ("history.csv", 6, [("b2", "1", None, False, *NONE), ("b1", "0", "cleo", True, *NONE)]),
        (
            "collector.log",
            5,
            [("g1", "1", None, False, 0, 3, 46068, 31.25, 29), ("g2", None, None, None, *NONE)],
        ),
        (
            "query.csv",
            4,
            [
                ("synthetic-query", "0", None, True, 88, 20480, 46068, 250.5, 61),
                ("synthetic-query", "1", None, False, 0, 4, 46068, None, 28),
            ],
        ),
        (
            "smi.xml",
            2,
            [
                ("synthetic-smi", "0", None, True, 0, 900, 15360, 26.75, 40),
                ("synthetic-smi", "1", None, False, 0, 12, 15360, 9.5, 30),
            ],
        ),
        (
            "smi-table.log",
            4,
            [
                ("synthetic-smi-table", "0", None, True, 0, 900, 46068, 81, 44),
                ("synthetic-smi-table", "1", None, False, 0, 12, 46068, 32, 30),
            ],
        ),
        (
            "gpustat.json",
            2,
            [
                ("s1", "0", "dev", True, 75, 9000, 24564, 180, 70),
                ("s1", "1", None, False, 0, 20, 24564, 15, 31),
            ],
        ),
    ],
)
def test_the_samples(name, count, last):
    dataset = load(SAMPLES[name])
    rows = dataset.gpus.rows.select("server", "device", "users", "in_use", *MEASURES).rows()
    assert (len(rows), rows[-2:], dataset.problems.height) == (count, last, 0)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.sampled_from(sorted(SAMPLES)), st.data())
def test_a_damaged_file_still_balances(tmp_path_factory, name, data):
    content = SAMPLES[name].read_bytes() * 2
    at = data.draw(st.integers(0, len(content)))
    put = data.draw(st.sampled_from([b"", b'"', b",", b"\n", b"\0", b"\xff", b"<", b"{", b"="]))
    file = tmp_path_factory.mktemp("damaged") / "g1"
    file.write_bytes(content[:at] + put + content[at + data.draw(st.integers(0, 2000)) :])
    dataset = load(file)
    counts = dataset.counts
    assert counts["lines"] == sum(counts.values()) - counts["lines"]
    assert counts["lines"] or dataset.skipped
    listed = dataset.problems.filter(pl.col("kind") != "warning")
    assert listed.height == counts["conflicts"] + counts["rejected"]


def test_a_board_as_a_spreadsheet_saves_it(tmp_path):
    rows = ["#N/A;b1;0;a,b;1.3.2026 10:00", ";;;;", "2;b1;1;FREE;1.3.2026 10:00", "3;b1;2;c"]
    file = write(tmp_path / "a", "Our GPUs", "Unnamed: 0;Server;Device;Username;Timestamp", *rows)
    dataset = load(file, date_order="day-first")
    assert dataset.gpus.rows.select("line", "users").rows() == [(3, "a, b"), (5, None)]
    assert dataset.problems.select("line", "reason").rows() == [
        (6, "4 cells, and the header has 5")
    ]


def test_history_rows_that_name_no_gpu_repeat_only_as_a_whole_poll(tmp_path):
    poll, users = datetime(2026, 3, 1, 10, tzinfo=UTC), ["a", "a", None, None, "a, b"]
    history = pl.DataFrame({"polling_timestamp": poll, "username": users})
    history.write_parquet(tmp_path / "h.parquet")
    naive = poll.replace(tzinfo=None)
    expected = [(naive, naive, None, user) for user in users]
    assert table(tmp_path, "poll", "time", "server", "users") == expected
    history.write_csv(tmp_path / "copy.csv")
    history.head(3).write_csv(tmp_path / "other.csv")
    assert load(tmp_path).counts == {
        "lines": 13,
        "kept": 8,
        "duplicates": 5,
        "conflicts": 0,
        "rejected": 0,
    }


def test_a_stale_server_counts_in_each_poll(tmp_path):
    rows = [f"b1,0,a,2026-03-01 09:00,2026-03-01 10:0{minute}" for minute in (0, 5)]
    file = write(tmp_path / "a", "server,device,username,timestamp,polling_timestamp", *rows)
    assert [(t.hour, p.minute) for t, p in table(file, "time", "poll")] == [(9, 0), (9, 5)]


class Trap:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (self.folder,)


@pytest.mark.parametrize(("name", "pack"), [("h.pkl", bytes), ("h.pkl.gz", gzip.compress)])
def test_a_pickle_is_never_loaded(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(pickle.dumps(Trap(str(tmp_path / "sprung")))))
    ((_, reason),) = load(tmp_path).skipped
    assert f"pandas.read_pickle('{name}').to_csv('history.csv')" in reason
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("path", "host"),
    [
        ("/x/g1.example.org.xml.gz", "g1.example.org"),
        ("/x/gpu-01-2026-03-01.csv", "gpu-01"),
        ("/x/20260301T1005_node_7.xml", "node_7"),
        ("/x/g1/2026-03-01.xml", "g1"),
    ],
)
def test_a_host_from_a_file_name(path, host):
    assert Origin(path, 0).host == host


def polls(*seconds):
    return [f"2026/03/01 10:00:{s:06.3f}, {n % 2}, {n}, 5" for n, s in enumerate(seconds)]


def test_the_gpus_of_a_looped_poll_share_its_time(tmp_path):
    rows = polls(0.99, 1.01, 1.09, 1.11)
    file = write(tmp_path / "g1.csv", QUERY, *rows[:2], QUERY, *rows[2:])
    found = table(file, "line", "device", pl.col("time").dt.millisecond(), "util_pct")
    assert found == [(2, "0", 990, 0), (3, "1", 990, 1), (5, "0", 90, 2), (6, "1", 90, 3)]


def test_an_export_with_a_key_of_nvidia_smis_is_still_snapshots(tmp_path):
    file = write(tmp_path / "a", "time,cpu_used,cpu_total,power.draw", "2026-03-01 10:00,1,2,300")
    dataset = load(file)
    assert (dataset.snapshots.samples.height, dataset.gpus) == (1, None)


def test_without_a_header_the_columns_must_be_named(tmp_path):
    file = write(tmp_path / "g1.csv", *(f"{row} MiB" for row in polls(0, 0)))
    assert "--columns" in load(file).skipped[0].reason
    columns = ("timestamp", "index", "utilization.gpu", "memory.used")
    assert table(file, "server", "util_pct", columns=columns) == [("g1", 0), ("g1", 1)]


def test_without_an_index_a_pause_ends_the_poll(tmp_path):
    file = write(tmp_path / "a", QUERY.replace("index", "fan.speed"), *polls(0, 0.01, 0.02, 1))
    assert table(file, "device") == [("0",), ("1",), ("2",), ("0",)]
    write(file, "name, utilization.gpu [%]", "T4, 0 %", "T4, 5 %")
    assert load(file).counts["rejected"] == 2


def test_without_a_time_the_files_own_is_taken(tmp_path):
    file = write(tmp_path / "a", "index, utilization.gpu [%]", "0, 5 %")
    os.utime(file, (0, datetime(2026, 3, 1, 10, tzinfo=UTC).timestamp()))
    assert table(file, "time") == [(datetime(2026, 3, 1, 10),)]
    assert "when the file was last changed" in load(file).first("warning")[1]


@pytest.mark.parametrize("name", ["smi.xml", "gpustat.json"])
def test_many_reports_of_which_two_are_cut(tmp_path, name):
    report = SAMPLES[name].read_text()
    reports = [report.replace("10:05", f"{n // 60:02}:{n % 60:02}") for n in range(200)]
    reports[100] = reports[199] = report[:400] + "\n"
    (tmp_path / "a").write_text("".join(reports))
    dataset = load(tmp_path)
    assert dataset.counts == {
        "lines": 398,
        "kept": 396,
        "duplicates": 0,
        "conflicts": 0,
        "rejected": 2,
    }
    before = 100 * report.count("\n")
    assert dataset.problems["line"][0] == before + (3 if name == "smi.xml" else 1)


def test_xml_entities_are_never_expanded(tmp_path):
    report = SAMPLES["smi.xml"].read_text().replace("Tesla T4", "&a;")
    (tmp_path / "a").write_text(report.replace('.dtd">', '.dtd" [<!ENTITY a "b">]>'))
    dataset = load(tmp_path)
    assert dataset.gpus.rows.is_empty()
    assert "undefined entity" in dataset.problems["reason"][-1]


def test_gpustat_with_nulls_and_unnamed_processes(tmp_path):
    gpus = [{"processes": None}, {"processes": [{"username": "?", "command": "python"}]}]
    report = {"hostname": None, "query_time": "2026-03-01T10:00:00+01:00", "gpus": gpus}
    file = write(tmp_path / "g1.json", json.dumps([report]))
    assert table(file, pl.col("time").dt.hour(), "server", "device", "users", "in_use") == [
        (9, "g1", "0", None, None),
        (9, "g1", "1", None, True),
    ]


def test_a_boards_rows_with_one_label_are_gpus_of_their_own(tmp_path):
    rows = [f"g1,A100,2026-03-01 10:00,{user}" for user in ("ana", "", "")]
    rows += ["g2,0,2026-03-01 10:00,ben"] * 2
    for copy in "ab":
        write(tmp_path / f"{copy}.csv", "server,device,timestamp,username", *rows)
    found = load(tmp_path).gpus.rows
    assert found["device"].to_list() == ["A100", "A100 #2", "A100 #3", "0"]


def test_what_cannot_be_read_or_named_is_never_free(tmp_path):
    broken = '{"index": 0, "utilization.gpu": null, "memory.used": null, "processes": []}'
    report = f'{{"hostname": "g1", "query_time": "2026-03-01T10:00:00", "gpus": [{broken}]}}'
    write(tmp_path / "a.json", report)
    write(tmp_path / "b.csv", "server,device,timestamp,username", "g2,0,2026-03-01 10:00,[unknown]")
    assert load(tmp_path).gpus.rows["users", "in_use"].rows() == [(None, None), (None, True)]
