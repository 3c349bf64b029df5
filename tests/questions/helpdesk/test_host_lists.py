"""Host lists in bulk, against the one-at-a-time reader of slurmdbd's."""

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.timeline.hosts import members
from logparse.events.hostlist import expand

RANGE = st.builds(
    lambda first, more, width: f"{first:0{width}}" + f"-{first + more}" * bool(more),
    *(st.integers(0, 120), st.integers(0, 3), st.integers(1, 3)),
)
BRACKET = st.lists(RANGE, min_size=1, max_size=3).map(lambda each: f"[{','.join(each)}]")
PATTERN = st.lists(BRACKET | st.sampled_from(["n", "x1", "-é.b"]), min_size=1, max_size=3)
LIST = st.lists(PATTERN.map("".join), min_size=1, max_size=3).map(",".join)


def expanded(*lists):
    rows = pl.concat(members(pl.Series(lists, dtype=pl.String)))
    return dict(rows.group_by("hosts").agg("node").rows())


@settings(max_examples=40)
@given(st.lists(LIST, max_size=5))
def test_they_agree(lists):
    assert expanded(*lists) == {text: expand(text) for text in lists}


def test_what_is_no_list_or_far_too_long_is_left_out():
    huge = "[0-999999999999999999]" * 3
    odd = (None, "n[3-1]", "n[1-", "a b", "a,,b", "n[0-200000]", f"n{huge}", f"n[2-1]{huge}")
    assert expanded(*odd, "r[1-2]n[09-10]") == {
        "r[1-2]n[09-10]": ["r1n09", "r1n10", "r2n09", "r2n10"]
    }
