"""Times that need their neighbours, their file's name or a zone."""

import pytest

from tests.support.logs import load, problems, steady, summary, write

BERLIN = "Europe/Berlin"


def times(path, *stamps, **settings):
    write(path, *(f"{stamp}, cpu_used={n}" for n, stamp in enumerate(stamps)))
    dataset = load(path, **settings)
    samples = dataset.snapshots.samples.sort("line")
    return samples["time"].dt.strftime("%m-%d %H:%M").to_list(), problems(dataset)


def test_a_time_alone_follows_the_line_before_past_midnight(tmp_path):
    found = times(tmp_path / "2020-01-01.log", "2024-02-29 23:50", "23:55", "00:00", "00:05")
    assert found == (["02-29 23:50", "02-29 23:55", "03-01 00:00", "03-01 00:05"], [])


@pytest.mark.parametrize("name", ["2024-03-01.log", "2024 03 01.log", "use.log-20240301"])
def test_a_time_alone_falls_back_on_the_file_name(tmp_path, name):
    assert times(tmp_path / name, "00:00", "00:05") == (["03-01 00:00", "03-01 00:05"], [])


def test_a_date_is_never_borrowed_from_another_file(tmp_path):
    write(tmp_path / "a.log", "2024-03-01 00:00, cpu_used=1")
    write(tmp_path / "b.log", "00:05, cpu_used=1")
    ((_, kind, reason),) = problems(load(tmp_path))
    assert kind == "rejected" and "has no date" in reason


@pytest.mark.parametrize(
    ("name", "stamps", "order", "first"),
    [
        ("a.log", ["01/02/2024 10:00", "13/02/2024 10:00"], None, "02-01 10:00"),
        ("a.log", ["01/02/2024 10:00", "01/13/2024 10:00"], None, "01-02 10:00"),
        ("2024-02-01.log", ["01.02.2024 10:00"], None, "02-01 10:00"),
        ("a.log", ["02/02/2024 10:00"], None, "02-02 10:00"),
        ("a.log", ["01/02/2024 10:00"], "day-first", "02-01 10:00"),
        ("a.log", ["1/2/24 10:00 PM"], "month-first", "01-02 22:00"),
    ],
)
def test_day_or_month_first_where_it_is_settled(tmp_path, name, stamps, order, first):
    found, listed = times(tmp_path / name, *stamps, date_order=order)
    assert (found[0], listed) == (first, [])


@pytest.mark.parametrize(
    "stamps", [["01/02/2024 10:00"], ["13/01/2024 10:00", "01/13/2024 10:00"], ["24/03/01 10:00"]]
)
def test_a_doubtful_date_names_the_setting(tmp_path, stamps):
    found, listed = times(tmp_path / "a.log", *stamps)
    assert found == [] and all("date_order" in reason for _, _, reason in listed)
    assert len(listed) == len(stamps)


@pytest.mark.parametrize(
    ("written", "utc"),
    [
        ("02:50 02:55 02:00 02:05", "00:50 00:55 01:00 01:05"),
        ("01:00 02:00 02:00 03:00", "23:00 00:00 01:00 02:00"),
        ("01:55 02:00 02:05", "23:55 00:00 00:05"),
        ("02:50 02:55 03:00", "01:50 01:55 02:00"),
        ("02:30", "00:30"),
    ],
)
def test_the_repeated_hour_goes_by_file_order(tmp_path, written, utc):
    stamps = [f"2024-10-27 {time}" for time in written.split()]
    found, listed = times(tmp_path / "a.log", *stamps, timezone=BERLIN)
    assert ([time[-5:] for time in found], listed) == (utc.split(), [])


AUTUMN = [*steady("2024-10-27 00:00", 36), *steady("2024-10-27 02:00", 264)]


@pytest.mark.parametrize("layout", ["one file", "a copy", "doubled lines", "rotated"])
def test_the_autumn_day_has_25_hours(tmp_path, layout):
    files = {
        "one file": [AUTUMN],
        "a copy": [AUTUMN, AUTUMN],
        "doubled lines": [[line for line in AUTUMN for _ in range(2)]],
        "rotated": [AUTUMN[:24], AUTUMN[24:36], AUTUMN[36:48], AUTUMN[48:]],
    }
    for number, lines in enumerate(files[layout]):
        write(tmp_path / f"{number}.log", *lines)
    found = summary(tmp_path, "--timezone", BERLIN, "--from", "2024-10-27", "--to", "2024-10-27")
    assert (found["samples"], found["core_hours"], found["coverage_percent"]) == (300, 1250, 100)


def test_without_a_zone_the_repeated_hour_conflicts_with_a_hint(tmp_path):
    _, ((line, kind, reason),) = times(tmp_path / "a.log", "2024-10-27 02:00", "2024-10-27 02:00")
    assert (line, kind) == (1, "conflict") and "set timezone" in reason


def test_the_skipped_hour_is_no_gap(tmp_path):
    write(tmp_path / "a.log", *steady("2024-03-31 00:00", 24), *steady("2024-03-31 03:00", 252))
    found = summary(tmp_path, "--timezone", BERLIN)
    assert (found["core_hours"], found["coverage_percent"]) == (23 * 50, 100)


def test_a_time_that_the_zone_skips_is_rejected(tmp_path):
    found, ((_, _, reason),) = times(tmp_path / "a.log", "2024-03-31 02:30", timezone=BERLIN)
    assert found == [] and "does not exist in Europe/Berlin" in reason


def test_offsets_are_shown_in_the_zone_or_in_utc(tmp_path):
    write(tmp_path / "a.log", "2024-03-01T00:05+02:00, cpu_used=1")
    for flags, first, zone in (
        ((), "2024-02-29T22:05:00", "UTC"),
        (("--timezone", "Asia/Kolkata"), "2024-03-01T03:35:00", "Asia/Kolkata"),
    ):
        found = summary(tmp_path, *flags)
        assert (found["first"], found["timezone"]) == (first, zone)
