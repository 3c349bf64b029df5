"""Files of causes: what is recognized, and what becomes of each line."""

import gzip
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.causes import down, line, listed, up, waiting
from tests.support.logs import cli, load, steady, summary, write
from tests.support.needs import ROOT

GOOD = [down("10:00", "a"), listed("10:00", 1), waiting("10:00", {"Priority": 2}), up("10:05", "a")]


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        ("hello", "not one whole JSON object"),
        (GOOD[0] + GOOD[1], "not one whole JSON object"),
        (line("node-melted", "10:00"), "node-melted"),
        (line("node-up", "10:00"), "missing required field `node`"),
        (up("10:00", "b").replace("+02:00", ""), "timezone"),
        (up("10:00", "b").replace("2025", "9999"), "between 1970 and 2200"),
        (down("10:00", "b", state="ask Ann"), "$.state"),
        (waiting("10:05", {"Priority": -1}), "$.jobs"),
        (waiting("10:05", {"held by ann": 1}), "not one word"),
    ],
)
def test_a_bad_line_is_listed_and_the_others_are_kept(tmp_path, bad, why):
    causes = load(write(tmp_path / "any name", "# note", bad, "", *GOOD)).causes
    [(number, kind, reason)] = causes.problems.select("line", "kind", "reason").rows()
    assert (number, kind, why in reason) == (2, "rejected", True), reason
    assert causes.rows["line"].to_list() == [4, 5, 6, 7]


def test_repeats_and_conflicts(tmp_path):
    write(tmp_path / "a", *GOOD)
    write(tmp_path / "b", down("10:00", "a", "disk"), GOOD[1], waiting("10:00", {"Priority": 3}))
    write(tmp_path / "c", GOOD[3].replace("10:05:00+02:00", "08:05:00Z"))
    causes = load(tmp_path).causes
    assert causes.counts == {"lines": 8, "kept": 4, "duplicates": 2, "conflicts": 2, "rejected": 0}
    assert causes.problems["reason"].to_list() == [
        "same time as b:1, which was kept; they differ in reason",
        "same time as b:3, which was kept; they differ in jobs",
    ]


def test_keys_of_a_later_release_are_passed_over(tmp_path):
    assert load(write(tmp_path / "a", up("10:00", "a", rack=[7]))).causes.counts["kept"] == 1


@pytest.mark.parametrize(("cut", "kept"), [(0, 1), (1, 0)])
def test_a_last_line_without_a_newline_counts_if_it_is_whole(tmp_path, cut, kept):
    (tmp_path / "a").write_text(GOOD[0][: len(GOOD[0]) - cut])
    counts = load(tmp_path).causes.counts
    assert (counts["kept"], counts["rejected"]) == (kept, 1 - kept)


def test_packed_or_cached_the_rows_are_the_same(tmp_path):
    plain = write(tmp_path / "plain" / "a", *GOOD)
    packed = tmp_path / "a.gz"
    packed.write_bytes(gzip.compress(plain.read_text().replace("\n", "\r\n").encode("utf-16")))
    for _ in ("parsed", "cached"):
        assert load(packed, cache=tmp_path / "cache").causes.rows.equals(load(plain).causes.rows)


def test_they_change_no_snapshot_figure(tmp_path):
    write(tmp_path / "day.log", *steady("2025-06-06 10:00", 3))
    before = summary(tmp_path)
    write(tmp_path / "why", down("10:00", "a", "2025-06-06 10:00, cpu_used=7"), *GOOD[1:])
    assert summary(tmp_path) | {"rows": None} == before | {"rows": None}
    assert load(tmp_path).snapshots.counts == before["rows"]


def test_a_stray_line_does_not_make_a_snapshot_log_one_of_causes(tmp_path):
    dataset = load(write(tmp_path / "day.log", GOOD[0], *steady("2025-06-06 10:00", 3)))
    assert (dataset.causes, dataset.counts["kept"], dataset.counts["rejected"]) == (None, 3, 1)


@pytest.mark.slow
def test_a_summary_of_snapshots_does_not_load_the_reader(tmp_path):
    write(tmp_path / "day.log", *steady("2025-06-06 10:00", 3))
    command = [sys.executable, "-X", "importtime", "-m", "clusteruse", "summary", tmp_path]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "logparse.read" in imports
    assert "logparse.causes" not in imports


def test_the_sample_is_read_whole():
    done = cli("check", ROOT / "log" / "sample" / "synthetic-why.jsonl")
    assert done == (0, "100 lines = 100 kept + 0 duplicates + 0 conflicts + 0 rejected\n", "")


@st.composite
def damaged(draw):
    text = draw(st.sampled_from(GOOD)).encode()
    at, length = draw(st.integers(0, len(text))), draw(st.integers(0, 4))
    noise = draw(st.binary(max_size=3)).translate(None, b"\r\n")
    return b"{" + (text[:at] + noise + text[at + length :])[1:]


@pytest.mark.slow
@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(st.lists(damaged(), min_size=10, max_size=40))
def test_every_line_is_accounted_for_whatever_the_damage(tmp_path_factory, lines):
    file = write(tmp_path_factory.mktemp("damage") / "a", *GOOD * 3)
    file.write_bytes(file.read_bytes() + b"\n".join(lines) + b"\n")
    counts = load(file).causes.counts
    assert counts["lines"] == 12 + len(lines) == sum(counts.values()) - counts["lines"]
