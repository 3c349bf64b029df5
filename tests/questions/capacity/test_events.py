"""Events. In a story, each letter is five minutes."""

import math
import random
from datetime import datetime, timedelta

import pytest

from tests.support.capacity import START, capacity, counts, story
from tests.support.logs import cli, write

CALM = "." * 24


def sample_at(text):
    return (datetime.fromisoformat(text) - START) / timedelta(minutes=5)


def found_in(tmp_path, states, *flags, **options):
    """Each event's kind, and its start and end in samples after the calm."""
    events = capacity(story(tmp_path / "a", CALM + states + CALM, **options), *flags)["events"]
    return [(e["kind"], sample_at(e["start"]) - 24, sample_at(e["end"]) - 24) for e in events]


@pytest.mark.parametrize(
    ("states", "events"),
    [
        ("DD", []),
        ("DDD", [("outage", 0, 3)]),
        ("D..D..D..D", []),
        ("DDD.DDD", [("outage", 0, 7)]),
        ("D.DDD..D", [("outage", 0, 5)]),
        ("DDDD..DD", [("outage", 0, 8)]),
        ("DDDD...DDD", [("outage", 0, 4), ("outage", 7, 10)]),
        ("DDD" + "d" * 20 + "DDDd", [("outage", 0, 26)]),
        ("DDDD" + "d" * 24 + "DDD", [("outage", 0, 4), ("outage", 28, 31)]),
        ("LL" + " " * 400, [("gap", 2, 402)]),
        ("DDD" + "?" * 12 + "DDD", [("outage", 0, 18), ("no_answer", 3, 15)]),
        ("DDD" + " " * 12 + "DDD", [("outage", 0, 18), ("gap", 3, 15)]),
        ("DDDD" + " " * 288 + "DDD", [("outage", 0, 4), ("outage", 292, 295), ("gap", 4, 292)]),
        ("I" * 11, []),
        ("I" * 6 + "." + "I" * 6, [("idle_with_queue", 0, 13)]),
        ("IIII...." * 9, []),
        ("?" * 11 + "." * 5 + " " * 11, []),
        ("L" * 100, []),
        ("L" * 150 + "." + "L" * 150, [("resize", 0, 0)]),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_what_is_an_event(tmp_path, states, events):
    assert found_in(tmp_path, states) == events


def test_one_sample_is_no_event_however_long_it_stands(tmp_path):
    assert found_in(tmp_path, "D...?... ...I", minutes=60) == []


def test_an_odd_first_sample_is_no_resize(tmp_path):
    assert capacity(story(tmp_path / "a", "L" + "." * 600))["events"] == []


def test_a_window_between_two_samples_of_an_event_shows_it(tmp_path):
    story(tmp_path / "a", ".DD.", 60)
    (found,) = capacity(tmp_path, "--from", "2024-03-04 02:10", "--to", "2024-03-04 02:50")[
        "events"
    ]
    assert (found["core_hours_lost"], found["core_hours_lost_in_window"]) == (
        100,
        pytest.approx(50 * 40 / 60),
    )


def test_a_resize_lasts_and_a_dip_does_not(tmp_path):
    day = 288
    story(tmp_path / "a", "." * day + "L" * 2 * day + "." * 50 + "L" * day + "." * (day + 1))
    events = capacity(tmp_path)["events"]
    sizes = {sample_at(e["start"]): (e["cores_before"], e["cores_after"]) for e in events}
    assert sizes == {day: (100, 200), 4 * day + 50: (200, 100)}


def test_they_are_ranked_by_cost_and_told_whole_in_any_window(tmp_path):
    story(tmp_path / "a", "D" * 12 + CALM + "I" * 24 + CALM + " " * 600 + CALM)
    costs = [(e["kind"], e["core_hours_lost"]) for e in capacity(tmp_path)["events"]]
    assert costs == [("idle_with_queue", 120), ("outage", 50), ("gap", None)]
    (cut,) = capacity(tmp_path, "--from", "2024-03-04 00:30", "--to", "2024-03-04 03:00")["events"]
    assert (cut["start"], cut["core_hours_lost"]) == ("2024-03-04T00:00:00", 50)
    assert cut["core_hours_lost_in_window"] == 25
    assert "2024-03-04 01:00               50  up to 50% of" in cli("capacity", tmp_path).out


def test_thresholds_are_settings(tmp_path):
    config = write(tmp_path / "c.toml", "[events]", "outage_percent = 20", "gap_minutes = 10")
    found = found_in(tmp_path, "ddd....  ", "--config", config)
    assert found == [("outage", 0, 3), ("gap", 7, 9)]
    write(config, "", "[events]", "outage_percent = 120")
    assert "c.toml, line 2: events outage_percent" in cli("capacity", "--config", config).err


def noisy_year(path, outages):
    """1,000 cores with a daily rhythm, a few nodes down, and odd, empty and missing samples."""
    rng, lines, quiet = random.Random(5), [], 0
    down = {n: cores for start, length, cores in outages for n in range(start, start + length)}
    for n in range(365 * 288):
        offline = down.get(n, 0) + 10 * rng.randrange(6)
        used = int(
            (1000 - offline) * (0.9 + 0.05 * math.sin(n / 288 * math.tau) + rng.gauss(0, 0.01))
        )
        pairs, quiet = counts(used, offline, rng.randrange(9), 1000), quiet - 1
        if quiet < 0 and rng.random() < 0.01:
            odd = [counts(0, 1000, 0, 1000), counts(900, 0, 0, 1000), counts(0, 0, 5, 1000)]
            odd += [counts(400, 0, 0, 500), "nodes_total=0, cpu_used=, cpu_total=", None]
            pairs, quiet = rng.choice(odd), 3
        if pairs:
            lines.append(f"{START + timedelta(minutes=5 * n, seconds=rng.randrange(2))}, {pairs}")
    return write(path, *lines)


@pytest.mark.slow
def test_planted_outages_are_each_found_once(tmp_path):
    rng = random.Random(7)
    planted = [
        (
            2000 * n + rng.randrange(500),
            rng.choice([5, 6, 12, 40, 300, 900]),
            rng.choice([260, 500, 940]),
        )
        for n in range(1, 50)
    ]
    events = capacity(noisy_year(tmp_path / "a", planted))["events"]
    assert {event["kind"] for event in events} == {"outage"}
    found = sorted((sample_at(event["start"]), sample_at(event["end"])) for event in events)
    assert len(found) == len(planted)
    for ends, (start, length, _) in zip(found, planted, strict=True):
        assert ends == pytest.approx((start, start + length), abs=1.01)


@pytest.mark.slow
def test_a_calm_year_gives_none(tmp_path):
    assert capacity(noisy_year(tmp_path / "a", []))["events"] == []
