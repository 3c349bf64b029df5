"""Seeded properties of the sacct reader."""

from contextlib import suppress
from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from benchmarks.make_jobs import write_sacct
from logparse.batch import Content, NotALog, Options, Origin, Text
from logparse.jobs.sacct import cells, text
from tests.logparse.jobs.test_sacct import XDMOD_ROW, Read

NAMES = ["JobID", "User", "Start", "End", "Elapsed", "NCPUS", "State", "AllocTRES", "JobName"]
NAMES += ["QOS", "ExitCode", "ConsumedEnergyRaw"]
SLIPS = [*'|||\n\n"#,.:-_[ 09xé\0\x1f', "Unknown", "JobID", ".batch", "\n|\n", "9" * 30]


def batches(content):
    """Each piece's text, as the reader cuts them."""
    end = content.rfind("\n") + 1
    blocks = [part.encode() for part in (content[:end], content[end:]) if part]
    for format, piece in (
        text.pieces(Content(blocks[0], iter(blocks), Options(), Origin("", 0))) or ()
    ):
        batch = Text(format)
        batch.add(0, piece)
        yield batch


def records(content, *names):
    parsed = (batch.format.parse(batch).rows for batch in batches(content))
    return [row for rows in parsed for row in rows.select(names).rows()]


def row(number, name, seconds, cores):
    start = datetime(2024, 3, 1) + timedelta(hours=number)
    days, rest = divmod(seconds, 86400)
    return {
        "JobID": str(number),
        "User": f"u{number}",
        "Start": start.isoformat(),
        "End": (start + timedelta(seconds=seconds)).isoformat(),
        "Elapsed": f"{days}-" * bool(days) + f"{datetime.min + timedelta(seconds=rest):%H:%M:%S}",
        "NCPUS": str(cores),
        "State": "COMPLETED",
        "AllocTRES": f"billing={2 * cores},cpu={cores},energy={seconds + 1},node=1",
        "QOS": f"q{number}",
        "ExitCode": f"{number}:0",
        "ConsumedEnergyRaw": str(seconds + 1),
        "JobName": name,
    }


def table(order, jobs):
    rows = (row(number, *job) for number, job in enumerate(jobs))
    return "".join(f"{'|'.join(r)}\n" for r in [order, *([r[n] for n in order] for r in rows)])


def jobs_named(names):
    job = st.tuples(names, st.integers(0, 10**7), st.integers(1, 10**5))
    return st.lists(job, min_size=1, max_size=4)


@pytest.mark.slow
@settings(max_examples=50)
@given(st.permutations(NAMES), jobs_named(st.text("|||a1 \"',#é=", min_size=1, max_size=8)))
def test_any_order_and_any_name_round_trips(order, jobs):
    expected = [(f"u{number}", *job) for number, job in enumerate(jobs)]
    assert records(table(order, jobs), "user", "name", "elapsed", "cores") == expected


@pytest.mark.slow
@settings(max_examples=25)
@given(st.permutations(NAMES), jobs_named(st.text("||a1,=", min_size=1, max_size=8)))
def test_the_further_fields_round_trip(order, jobs):
    expected = [(f"q{n}", f"{n}:0", 2 * cores, s + 1) for n, (_, s, cores) in enumerate(jobs)]
    assert records(table(order, jobs), "qos", "exit_code", "billing", "energy_joules") == expected


@pytest.mark.slow
@settings(max_examples=40)
@given(st.permutations(NAMES), jobs_named(st.from_regex(r"a[ab|\n]{0,5}b", fullmatch=True)))
def test_line_breaks_in_names_never_shift_a_row(order, jobs):
    expected = [(str(n), f"u{n}", seconds, cores) for n, (_, seconds, cores) in enumerate(jobs)]
    content = table(order, jobs)
    if records(content, "id", "user", "elapsed", "cores") != expected:
        # A part of a name can pass for whole cells. Then what is left over must be listed.
        assert order[:2] == ["User", "JobName"] or any("|" in name for name, _, _ in jobs)
        assert any(batch.format.parse(batch).problems.height for batch in batches(content))


@st.composite
def damaged(draw):
    sound = st.builds(table, st.permutations(NAMES), jobs_named(st.just("a")))
    content = draw(sound | st.just(f"{XDMOD_ROW}\n" * 3))
    rng, first = draw(st.randoms(use_true_random=True)), content.index("\n") + 1
    for _ in range(rng.randrange(4)):
        at = rng.randrange(first, max(first, len(content)) + 1)
        content = content[:at] + rng.choice(SLIPS) + content[at + rng.choice([0, 0, 1, 40]) :]
    return content


@pytest.mark.slow
@settings(max_examples=80)
@given(damaged())
def test_the_fast_and_general_paths_agree_and_every_line_is_accounted_for(content):
    lines = 0
    with suppress(NotALog):
        for batch in batches(content):
            careful = cells.general_path(batch, batch.format.layout)
            if quick := cells.fast_path(batch, batch.format.layout):
                assert_frame_equal(quick.rows, careful.rows)
                assert (quick.ends, list(quick.blank)) == (careful.ends, list(careful.blank))
            parsed = batch.format.parse(batch)
            rejected = parsed.problems.filter(kind="rejected")["line"].to_list()
            read = [*parsed.rows["line"], *rejected]
            assert len(set(read)) == len(read) <= parsed.counted[0]
            # Only a step, or the rest of a name, is neither a record nor rejected.
            if len(read) < parsed.counted[0]:
                assert b"." in batch.content or "warning" in parsed.problems["kind"]
            lines += parsed.ends[0]
        assert lines == len(content.removesuffix("\n").split("\n"))


def test_the_benchmarks_input_gives_the_totals_it_was_made_from(tmp_path):
    expected = write_sacct(tmp_path / "jobs", 3000, months=12, monthly=True)
    found = Read(tmp_path / "jobs")
    totals = dict.fromkeys(expected, 0)
    for _, user, cores, seconds in set(found("id", "user", "cores", "elapsed")):
        totals[user] += cores * (seconds or 0)
    assert (totals, found.problems) == (expected, [])
    assert found.counted > 3000
