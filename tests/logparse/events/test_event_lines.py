"""Reading the files of slurmdbd's events."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.questions.nodes import node_list
from logparse.events.hostlist import expand
from tests.support.events import down, event, reserved
from tests.support.logs import load, write


def test_every_line_is_accounted_for(tmp_path):
    good = [*down(0, 1, *range(8)), reserved(0, 1, 1, 2)]
    bad = {
        event("node-down", 2, 1, node="n1", cores=1): "`end` is not after `start`",
        event("node-down", 0, 1, node="n1", cores=-1): "$.cores",
        event("reservation", 0, 1, nodes="n[1-999999999]", cores=1): "over 200,000 hosts",
        event("node-down", 0, 900_000, node="n1", cores=1): "in the future",
        '{"event":"collector","scheduler":"slurm","jobs_from":"0001-01-01"}': "a day is not",
        good[0][:-9]: "not one whole JSON object",
    }
    write(tmp_path / "events.jsonl", *good, *bad, good[0])
    events = load(tmp_path).events
    assert events.counts == {"lines": 16, "kept": 9, "duplicates": 1, "conflicts": 0, "rejected": 6}
    assert events.problems["line"].to_list() == list(range(10, 16))
    for reason, expected in zip(events.problems["reason"], bad.values(), strict=True):
        assert expected in reason


@settings(max_examples=30)
@given(st.integers(0, 110), st.integers(0, 5), st.text(max_size=4).filter(str.isprintable))
def test_a_damaged_line_harms_no_other(tmp_path_factory, place, length, text):
    line, folder = reserved(0, 1, 1, 2), tmp_path_factory.mktemp("events")
    write(
        folder / "e", *down(0, 1, *range(4)), f"{{{line[1:][:place]}{text}{line[place + length :]}"
    )
    events = load(folder).events
    assert events.rows["node"].head(4).to_list() == ["n0", "n1", "n2", "n3"]
    assert events.counts["kept"] + events.counts["rejected"] == events.counts["lines"] == 5


def test_host_lists():
    assert expand("login,r[1-2]n[09-10,7]") == [
        *("login", "r1n09", "r1n10", "r1n7", "r2n09", "r2n10", "r2n7")
    ]
    for text in ("n[2-1]", "n[1", "a,,b", "a b"):
        with pytest.raises(ValueError, match="host list"):
            expand(text)


@given(st.sets(st.from_regex(r"[a-c]{1,2}[0-9]{0,3}(-ib)?", fullmatch=True), min_size=1))
def test_a_written_host_list_is_read_back(names):
    assert set(expand(node_list(names))) == names
