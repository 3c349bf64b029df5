"""Each node's figures, the map, and the test for suspects."""

import json
from datetime import datetime, timedelta

import duckdb
import pytest

from benchmarks.make_nodes import BAD_FROM_DAY, BAD_NODE, START, node_name, write_nodes
from benchmarks.nodes import map_bytes
from clusteruse.questions import node_use
from clusteruse.timeline import hosts
from clusteruse.windows import period_window
from tests.support import events
from tests.support.accounting import sacct
from tests.support.logs import cli, load, write

HEADER = "JobID|User|State|Start|End|NCPUS|NodeList"
FIGURES = ("busy_percent", "core_hours", "jobs", "failed_jobs")


def nodes(*arguments):
    result = cli("nodes", *arguments, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out)


def by_node(found, *keys):
    return {row["node"]: tuple(row[key] for key in keys) for row in found["nodes"]}


def survey(dataset):
    timeline = dataset.timeline(dataset.choose())
    return node_use.survey(dataset, timeline, period_window(timeline, "all"))


@pytest.fixture
def morning(tmp_path):
    return sacct(
        tmp_path / "jobs.txt",
        HEADER,
        "1|ana|COMPLETED|@08:00|@10:00|8|n[9-10]",
        "2|ben|FAILED|@09:00|@11:00|4|n9",
        "3|ben|TIMEOUT|@11:00|@12:00|2|gpu1",
        "4|ana|RUNNING|@11:00|Unknown|4|n10",
        "5|ana|FAILED|@08:00|@09:00|4|n[2-1]",
    )


def test_each_nodes_figures(morning):
    found = nodes(morning)
    assert list(by_node(found, *FIGURES).items()) == [
        ("gpu1", (25, 2, 1, 0)),
        ("n9", (75, 8 + 8, 2, 1)),
        ("n10", (75, 8 + 4, 1, 0)),
    ]
    assert set(by_node(found, "suspect", "outages").values()) == {(False, None)}
    assert found["notes"] == ["Left out for want of a readable host list: 1 job."]
    hour = nodes(morning, "--from", "2024-03-01 09:30", "--to", "2024-03-01 10:30")
    assert by_node(hour, *FIGURES) == {"gpu1": (0,) * 4, "n9": (100, 6, 1, 0), "n10": (50, 2, 1, 0)}


def test_picking_nodes(morning):
    for text, names in (("N9", "n9"), ("n[8-10]", "n9 n10"), ("n9..gpu1", "gpu1 n9")):
        found = nodes(morning, "--node", text)
        assert list(by_node(found)) == names.split()
        assert [run["id"] for run in found["failed_runs"]] == ["2"]
    assert "no node 'gpu2' in or shortly before this window. Did you mean 'gpu1'?" in (
        cli("nodes", morning, "--node", "gpu2").err
    )
    bare = sacct(morning, "JobID|Start|End|NCPUS", "1|@08:00|@09:00|1")
    assert "do not say which nodes" in cli("nodes", bare).err


def test_the_maps_colour_is_the_share_of_a_nodes_cores(morning):
    found = survey(load(morning))
    # Buckets of two minutes. n9 holds 4, 8, 4 and no cores in the four hours.
    assert found.occupancy[1].round(6).tolist() == [50] * 30 + [100] * 30 + [50] * 30 + [0] * 30


def test_both_records_of_an_outage_make_one(tmp_path):
    def why(kind, hours, **more):
        return json.dumps({"why": kind, "time": events.time(hours), **more})

    # slurmdbd's are cut where a pull ended, and the collector saw the first of them late.
    down = [
        *events.down(1, 2, 1),
        *events.down(2, 3, 1),
        *events.down(5, 7, 1),
        *events.down(0, 1, 2),
    ]
    events.pulled_folder(tmp_path, 10, [(0, 10, 1)], *down, events.reserved(6, 8, 1, 3, True))
    seen = why("node-down", 1.25, node="n1", reason="fan"), why("node-up", 3.25, node="n1")
    write(tmp_path / "why.jsonl", why("nodes-listed", 0, down=0), *seen)
    assert by_node(nodes(tmp_path), "outages", "hours_down", "last_reason", "jobs") == {
        "n1": (2, 2.25 + 1, "fan", None),
        "n2": (0, 1, None, None),  # down since before the record began
        "n3": (0, 0, None, None),
    }
    drawn = node_use.node_map(survey(load(tmp_path)))
    assert drawn.shares["down"][0].nonzero()[0].tolist() == [*range(12, 39), *range(60, 84)]
    assert drawn.notes.filter(row=0, column=12)["text"].item() == "n1: fan"


@pytest.mark.slow
def test_a_planted_node_among_2000_is_found_and_the_figures_are_duckdb_s(tmp_path, monkeypatch):
    monkeypatch.setattr(hosts, "_RUNS_AT_ONCE", 70_000)
    monkeypatch.setattr(hosts, "_NAMES_AT_ONCE", 90_000)
    log = write_nodes(tmp_path / "jobs.txt", jobs=200_000, seed=1, kills=1)
    found = nodes(log)
    [suspect] = found["suspects"]
    assert [name for name, (it,) in by_node(found, "suspect").items() if it] == [
        node_name(BAD_NODE)
    ]
    late = datetime.fromisoformat(suspect["since"]) - START - timedelta(days=BAD_FROM_DAY)
    assert timedelta() < late < timedelta(hours=12)
    assert suspect["jobs"] == suspect["failed_jobs"] > 3 * suspect["expected_jobs"] > 0
    expected = duckdb.sql(f"""
        WITH jobs AS (SELECT *, regexp_extract_all(NodeList, '[0-9]+')::int[] AS ends
                      FROM read_csv('{log}', delim='|'))
        SELECT printf('n%05d', number), count(*), count_if(State = 'FAILED'),
            sum(8 * epoch("End" - "Start")) / 3600
        FROM (SELECT *, unnest(generate_series(ends[1], ends[-1])) AS number FROM jobs)
        GROUP BY ALL""").fetchall()
    assert len(expected) == 2000
    assert by_node(found, "jobs", "failed_jobs", "core_hours") == {
        name: pytest.approx(tuple(figures)) for name, *figures in expected
    }


@pytest.mark.slow
@pytest.mark.parametrize("size", [2000, 40])
def test_healthy_nodes_and_a_user_who_fails_everywhere_accuse_none(tmp_path, size):
    assert nodes(write_nodes(tmp_path / "a", nodes=size, jobs=60_000, seed=2))["suspects"] == []


def lab(path, extra):
    """Ten users run a job an hour on 20 nodes. Each of `extra` is a user, an hour and hosts."""

    def row(number, user, state, hour, where, seconds):
        start = START + timedelta(hours=hour)
        times = f"{start.isoformat()}|{(start + timedelta(seconds=seconds)).isoformat()}"
        return f"{number}|u{user}|{state}|{times}|1|{where}"

    def usual(n):
        return f"n{n % 19}" if n % 3 else f"n[{n % 18}-{n % 18 + 1}]"

    sound = (row(n, n % 10, "COMPLETED", n // 10, usual(n), 600) for n in range(2000))
    failed = (row(5000 + n, u, "FAILED", h, where, 3) for n, (u, h, where) in enumerate(extra))
    return write(path, HEADER, *sound, *failed)


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ([(0, 50, "bad")] * 500, []),  # an array
        ([(n % 2, n, "bad") for n in range(100)], []),  # two users, however long
        ([(n % 3, n, "bad") for n in range(30)], ["bad"]),
        ([(n % 10, 50.2, f"n{n // 10}") for n in range(190)], []),  # everyone, everywhere
        # Its neighbour shared most of those jobs. Two that shared them all cannot be told apart.
        ([(n % 10, n, "bad,next" if n % 4 else "bad") for n in range(24)], ["bad"]),
        ([(n % 10, n, "bad,next") for n in range(24)], ["bad", "next"]),
    ],
)
def test_who_is_accused(tmp_path, extra, expected):
    assert [each["node"] for each in nodes(lab(tmp_path / "a", extra))["suspects"]] == expected


def test_the_evidence_is_for_staff(tmp_path):
    log = lab(tmp_path / "a", [(n % 5, 100 + n, "bad") for n in range(20)])
    assert (
        "Suspect: From 2025-03-07 04:00 to 2025-03-07 23:00, 20 of the 20 jobs on bad failed, 20 "
        "of them within a minute. Those belong to 5 users. Going by the same users' other jobs, 0 "
        "would have."
    ) in cli("nodes", log).out
    whole = load(log)
    staff, dataset = survey(whole), whole.for_viewer("u1")
    own = survey(dataset)
    assert (own.suspects, own.answer.frame["suspect"].count()) == (None, 0)
    assert own.answer.frame[FIGURES].equals(staff.answer.frame[FIGURES])
    failed = node_use.failed_jobs(dataset, dataset.choose(), own.of("bad"))
    assert failed["user"].to_list() == ["u1"] * 4


@pytest.mark.slow
def test_the_map_of_10000_nodes_is_small(tmp_path):
    assert 20_000 < map_bytes(tmp_path, 40_000) < 500_000
