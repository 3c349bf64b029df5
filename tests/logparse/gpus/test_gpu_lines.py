"""The GPU collector's lines, from the file to the store."""

import subprocess
import sys
from datetime import datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from benchmarks import make_gpus
from clusteruse.settings import Settings
from clusteruse.site import Site
from logparse.batch import Text
from logparse.gpus import collected
from logparse.gpus.collected import LineFormat
from logparse.gpus.records import SCHEMA
from tests.support.logs import cli, load, steady, write
from tests.support.needs import ROOT


def line(rest, time="2026-03-01 10:00", gpu=0):
    return f"{time}, host=g1, gpu={gpu}, {rest}"


def column(path, name, **settings):
    return load(path, **settings).gpus.rows[name].to_list()


@pytest.mark.parametrize(
    ("rest", "users", "in_use"),
    [
        ('users="u1 u2 u1", util_pct=0', "u1, u2, u1", True),
        ('users="", processes=2, util_pct=0', None, True),
        ('users="", processes=0, util_pct=3', None, True),
        ('users="", processes=0, util_pct=0, mem_used_mib=9000', None, True),
        ('users="", processes=, util_pct=0, mem_used_mib=9000', None, True),
        ('users="", processes=, util_pct=', None, None),
        ('users="", util_pct=, mig=1', None, False),
    ],
)
def test_who_holds_it(tmp_path, rest, users, in_use):
    rows = load(write(tmp_path / "a", line(rest))).gpus.rows
    assert rows.select("users", "in_use", "mig").rows() == [(users, in_use, "mig" in rest)]
    assert rows.schema == {**SCHEMA, "file": pl.UInt32}


def test_every_line_is_accounted_for(tmp_path):
    hung = '2026-03-01 09:55, host=g1, gpu=, fault="nvidia-smi hung"'
    lines = [line('users="a"'), line('users="b"'), hung, hung, line("util_pct=140", gpu=1)]
    lines += ["# note", "", line('users="a', gpu=2), line("mig=1", gpu=""), line("", "10:00")]
    dataset = load(write(tmp_path / "a", *lines))
    assert dataset.counts == {"lines": 8, "kept": 3, "duplicates": 1, "conflicts": 1, "rejected": 3}
    assert dataset.gpus.rows.select("line", "device", "users", "util_pct", "fault").rows() == [
        (4, None, None, None, "nvidia-smi hung"),
        (2, "0", "b", None, None),
        (5, "1", None, None, None),
    ]
    assert dataset.problems.select("line", "reason").rows() == [
        (1, "same GPU and time as a:2, which was kept; users is a here and b there"),
        (5, 'util_pct cannot be "140"; left empty'),
        (8, 'no key=value at "users="a"'),
        (9, "gpu is empty, and no fault says why"),
        (10, '"10:00" is no date and time'),
    ]


def test_a_file_of_rejected_lines_gives_an_empty_table(tmp_path):
    dataset = load(write(tmp_path / "a", line('users=""', "2026-02-30 10:00")))
    assert (dataset.gpus.rows.height, dataset.counts["rejected"]) == (0, 1)


@pytest.mark.parametrize(("end", "kept"), [("temp_c=66", 2), ("temp_c=6", 1), ("", 1)])
def test_a_last_line_may_be_half_written(tmp_path, end, kept):
    last = line(f'users="", {end}', gpu=1).rstrip(", ")
    (tmp_path / "a").write_text(line('users="a", temp_c=65\n') + last)
    counts = load(tmp_path).counts
    assert (counts["kept"], counts["rejected"]) == (kept, 2 - kept)


def test_times_become_instants(tmp_path):
    # Berlin skips 02:30 on 29 March, and has it twice on 25 October.
    stamps = ["03-29 02:30", "07-01 12:00-04:30", "10-25 02:30", "10-25 02:55", "10-25 02:30"]
    file = write(tmp_path / "a", *(line('users=""', f"2026-{stamp}") for stamp in stamps))
    dataset = load(file, timezone="Europe/Berlin")
    times = [f"{time:%m-%d %H:%M}" for time in dataset.gpus.rows["time"]]
    assert times == ["07-01 16:30", "10-25 00:30", "10-25 00:55", "10-25 01:30"]
    assert "does not exist" in dataset.first("rejected")[1]
    assert load(file).gpus.warnings


def test_an_open_date_needs_its_order(tmp_path):
    file = write(tmp_path / "a", line('users=""', "01/03/2026 10:00"))
    assert "--date-order" in load(file).first("rejected")[1]
    assert column(file, "time", date_order="day-first") == [datetime(2026, 3, 1, 10)]


def test_snapshots_and_gpu_lines_are_never_taken_for_each_other(tmp_path):
    far = f"gpu=4, host=g1, note={'x' * 100}, gpu_used=3, gpu_total=4"
    gpu = line('users="a", util_pct=5', "2026-03-02 10:00")
    write(tmp_path / "a", *steady("2026-03-01", 3, pairs=far), gpu)
    write(tmp_path / "b", gpu, line('users=""', gpu=1), *steady("2026-03-03", 1, pairs=far))
    dataset = load(tmp_path)
    assert (dataset.snapshots.samples.height, dataset.gpus.rows.height) == (3, 2)
    assert dataset.problems.select("file", "line").rows() == [("a", 4), ("b", 3)]


VALUES = st.sampled_from(
    '|0|7|1.5|-1|1e2|nan|9%|1,5|a|é|""|"a b"|" a"|"a, b"|"a=b"|"a  b"|"7"|a b|"|#|1 # c'.split("|")  # noqa: SIM905
)
KEYS = ("host", "gpu", "name", "users", "processes", "mig", "util_pct", "fault", "extra", "time")


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(KEYS[2:]), unique=True),
    st.lists(st.tuples(st.sampled_from(KEYS), VALUES), min_size=20, max_size=40),
)
def test_the_fast_path_agrees_with_the_general_one(keys, changes):
    usual = dict.fromkeys(["host", "gpu", *keys], "1") | ({"fault": ""} if "fault" in keys else {})
    pairs = [usual] * 200 + [usual | {key: value} for key, value in changes]
    lines = ["2026-03-01 10:00" + "".join(f", {k}={v}" for k, v in p.items()) for p in pairs]
    assert collected.fast_path(pl.DataFrame({"text": lines}).with_row_index("line"))[1].height <= 40
    text = Text(LineFormat())
    text.add(0, "".join(f"{each}\n" for each in lines).encode())
    fast, slow = (LineFormat(fast=way).parse(text) for way in (True, False))
    assert_frame_equal(fast.rows, slow.rows)
    assert_frame_equal(fast.problems, slow.problems)
    assert fast.rows.height + (fast.problems["kind"] == "rejected").sum() == len(lines)


def test_the_benchmarks_lines_read_back_also_from_the_cache(tmp_path):
    truth = make_gpus.write(tmp_path / "logs", hosts=2, days=1)
    parsed, cached = (load(tmp_path / "logs", cache=tmp_path / "cache").gpus.rows for _ in "12")
    assert_frame_equal(parsed, cached)
    assert parsed.height == 2 * 8 * 288
    assert parsed["time"].is_sorted()
    assert parsed["in_use"].sum() / 12 == pytest.approx(sum(truth["gpu_hours"].values()))


def test_gpus_are_settled_again_only_when_their_files_change(tmp_path, monkeypatch):
    monkeypatch.setattr("logparse.catalog._just_changed", lambda found, now: False)
    write(tmp_path / "g", line('users="a"'))
    store = Site(Settings(logs=(tmp_path,)))
    first = store.refresh()
    write(tmp_path / "s", *steady("2026-03-01", 2))
    second = store.refresh()
    assert (first.is_empty, second.is_empty, second.gpus is first.gpus) == (True, False, True)
    write(tmp_path / "g", line('users="bb"'))
    assert store.refresh().gpus.rows["users"].to_list() == ["bb"]


def test_commands_on_a_folder_of_gpus_alone(tmp_path):
    folder = write(tmp_path / "logs" / "g", line('users="a"')).parent
    assert "`clusteruse gpus`" in cli("summary", folder).err
    checked = cli("check", folder, "--period", "1d")
    assert checked.code == 0
    assert "1 kept" in checked.out
    assert "No such file" in cli("check", folder, tmp_path / "gone").err


@pytest.mark.slow
def test_snapshots_alone_load_no_gpu_reader():
    code = (
        "import sys; from clusteruse.cli import run; "
        "run(['summary', '--no-cache', sys.argv[1]]); print(*sys.modules)"
    )
    sample = ROOT / "log" / "sample" / "synthetic-snapshots.log"
    loaded = subprocess.check_output([sys.executable, "-c", code, sample], text=True)
    assert "logparse.snapshots.reconcile" in loaded
    assert "logparse.gpus" not in loaded


def test_a_gpus_user_has_the_pseudonym_of_their_jobs(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "k" * 32)
    run = "1|alice|2026-03-01T09:00:00|2026-03-01T10:00:00|4|COMPLETED"
    write(tmp_path / "jobs", "JobID|User|Start|End|AllocCPUS|State", run)
    lines = [line('users="carol"'), line('users="alice bob alice"'), line('users=""', gpu=1)]
    write(tmp_path / "gpus", *lines, line('users="dave', gpu=2), line("users=e frank", gpu=3))
    dataset = load(tmp_path, anonymize=True)
    (alice,) = dataset.jobs.runs.select("user").collect()["user"]
    shared, free = dataset.gpus.rows["users"]
    first, bob, again = shared.split(", ")
    assert (first, again, free) == (alice, alice, None)
    assert bob.startswith("user-")
    assert bob != alice
    said = str(dataset.problems.rows())
    assert dataset.problems.height == 3
    assert not any(name in said for name in ("alice", "bob", "carol", "dave", "frank"))
