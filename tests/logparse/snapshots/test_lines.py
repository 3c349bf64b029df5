"""What one line means."""

from datetime import datetime

import pytest

from tests.support.logs import load, problems, write

TIME = datetime(2024, 3, 1, 0, 5)


@pytest.fixture
def read(tmp_path):
    return lambda *lines, name="a.log", **settings: load(write(tmp_path / name, *lines), **settings)


def rows(dataset, *keys):
    return dataset.snapshots.samples.select(keys).rows()


@pytest.mark.parametrize(
    "pairs",
    [
        ", cpu_used=15906, cpu_total=33160, cpu_percent=47.97%",
        " CPU_Percent=47.97 Cpu_Total=33160 cpu_used=15906",
        ";cpu_used=15906;cpu_total=33160;cpu_percent=47,97%",
        ",cpu_percent=47,97%,cpu_used=15906,cpu_total=33160,",
        "\tcpu_used=15906\tcpu_total=33160\tcpu_percent=47.97 %",
        " | cpu_used = 15906 | cpu_total = 33160 | cpu_percent = 47.97%",
        ', cpu_used="15906", cpu_total=\'33160\', cpu_percent="47.97%"',
        ", cpu_used=15,906, cpu_total=33 160, cpu_percent=47.970  # by hand",
        ',"cpu_used=15906"," cpu_total=33160","cpu_percent=47,97%",,',
        ', note="cpu_used=1, cpu_total=2", cpu_used=15906.0, cpu_total=33160, cpu_percent=47.97',
        ", host=login1, cpu_used=15906, cpu_used=15906, cpu_total=33160, cpu_percent=47.97%",
    ],
)
def test_spellings_of_one_sample(read, pairs):
    dataset = read(f"2024-03-01 00:05{pairs}")
    assert rows(dataset, "time", "cpu_used", "cpu_total", "cpu_percent") == [
        (TIME, 15906, 33160, 47.97)
    ]
    assert problems(dataset) == []
    assert not {"note", "host"} & set(dataset.snapshots.samples.columns)


@pytest.mark.parametrize(
    "stamp",
    [
        "2024-03-01 00:05",
        "2024-03-01T00:05:00",
        "2024/03/01 00:05:00.000",
        "2024-3-1 0:05",
        "2024-03-01T00:05:00Z",
        "2024-03-01T02:05:00+02:00",
        "2024-02-29 18:35 -0530",
        "1709251500",
        "1709251500000",
        "[2024-03-01 00:05:00,000]",
        "time=2024-03-01T00:05",
        "20240301 00:05",
        "1 Mar 2024 12:05 AM",
        "2024-03-01 12:05 a.m.",
        "01-Mar-24 00:05",
        "March 1, 2024 00:05",
        "Fri Mar  1 00:05:00 UTC 2024",
        "Fri Mar  1 00:05:00 SAST 2024",
    ],
)
def test_spellings_of_one_time(read, stamp):
    dataset = read(f"{stamp}, cpu_used=1")
    assert (rows(dataset, "time"), problems(dataset)) == ([(TIME,)], [])


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ("many", "is no number"),
        ("nan", "is no number"),
        ("1e999", "is no number"),
        ("80cpu_total=1", "is no number"),
        ("-3", "is negative"),
        ("48%", "is a percentage, not a count"),
        ("2.5", "is no whole number"),
        ("15.906", "decimal mark or a thousands mark"),
        ("9999999999", "is too large"),
    ],
)
def test_a_bad_value_is_null_and_the_rest_is_kept(read, value, why):
    dataset = read(f"2024-03-01 00:05, cpu_used={value}, cpu_total=100")
    assert rows(dataset, "cpu_used", "cpu_total", "cpu_percent") == [(None, 100, None)]
    ((line, kind, reason),) = problems(dataset)
    assert (line, kind) == (1, "warning") and why in reason and value in reason


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("qstat: cannot connect", "does not start with a time"),
        ("2024-03-01, cpu_used=1", "no readable time of day"),
        ("2024-02-30 00:05, cpu_used=1", "no possible date"),
        ("2024-03-01 25:05, cpu_used=1", "no possible date"),
        ("0024-03-01 00:05, cpu_used=1", "no possible date"),
        ("2024-03-01 00:05", "no key=value pairs"),
        ("2024-03-01 00:05, level=info", "no key has a number"),
        ("2024-03-01 00:05, cpu_used=1, cpu_used=2", "cpu_used is given twice"),
        ("2024-03-01 00:05, cpu_u2024-03-01 00:10, cpu_used=2", "two lines run together"),
        ("2024-03-01 00:05, cpu_used=8\0\0\0", "cut off by zero bytes"),
        ("2024-03-01 00:05, cpu_used=1 <unfinished>", "unfinished"),
        ("2024-03-01 00:05, cpu_used=1, a=" + "x" * 70_000, "longer than 65,536 bytes"),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_a_rejected_line_is_listed_and_hides_no_other(read, line, why):
    dataset = read("# comment", "2024-03-01 00:00, cpu_used=7", "", line)
    assert rows(dataset, "cpu_used", "line") == [(7, 2)]
    ((number, kind, reason),) = problems(dataset)
    assert (number, kind) == (4, "rejected") and why in reason
    assert list(dataset.snapshots.counts.values()) == [2, 1, 0, 0, 1]


def test_no_answer_is_unknown_but_an_empty_machine_is_zero(read):
    nodes = "nodes_running=0, nodes_offline=0, nodes_total=0"
    dataset = read(
        f"2024-03-01 00:00, jobs_queued=4, {nodes}, cpu_used=, cpu_total=, cpu_percent=%",
        f"2024-03-01 00:05, jobs_queued=4, {nodes}, cpu_used=0, cpu_total=0",
    )
    assert rows(dataset, "jobs_queued", "nodes_offline", "cpu_used", "cpu_percent") == [
        (4, None, None, None),
        (4, 0, 0, None),
    ]


def test_percentages_are_derived_and_never_clipped(read):
    dataset = read("2024-03-01 00:05, cpu_used=130, cpu_total=100, gpu_used=1, gpu_total=8")
    assert rows(dataset, "cpu_percent", "gpu_percent") == [(130, 12.5)]
    assert problems(dataset) == [(1, "warning", "cpu_percent is 130.0, above 100; shown as it is")]


def test_other_keys(read):
    dataset = read(
        "2024-03-01 00:00, cpu_used=1, Power_kW=1.5, line=3, text=4, site=north",
        "2024-03-01 00:05, cpu_used=1, power_kw=n/a, text=1,234, ^.*$=5",
    )
    assert rows(dataset, "power_kw", "line_", "text") == [(1.5, 3, 4), (None, None, None)]
    reasons = " ".join(reason for line, _, reason in problems(dataset) if line == 2)
    for expected in ("power_kw is no number", "thousands mark", "cannot be a key"):
        assert expected in reasons


def test_the_last_line_written_is_kept(tmp_path):
    write(tmp_path / "b.log", "2024-03-01 00:00, cpu_used=2", "2024-03-01 00:00 cpu_used=3")
    write(tmp_path / "a.log", "2024-03-01 00:05, cpu_used=9", "2024-03-01 00:00, cpu_used=3")
    snapshots = load(tmp_path).snapshots
    assert snapshots.samples["cpu_used"].to_list() == [3, 9]
    assert list(snapshots.counts.values()) == [4, 2, 1, 1, 0]
    ((file, line, kind, reason, _),) = snapshots.problems.rows()
    assert (file, line, kind) == ("b.log", 1, "conflict")
    assert "b.log:2, which was kept; cpu_used is 2 here and 3 there" in reason


def test_clusters_and_queues_are_series_of_their_own(read):
    keys = ("", "queue=gpu, ", "cluster = b, ", "cluster=b, queue=7, ")
    dataset = read(*(f"2024-03-01 00:00, {key}cpu_used={n}" for n, key in enumerate(keys)))
    assert rows(dataset, "cluster", "queue", "cpu_used") == [
        (None, None, 0),
        (None, "gpu", 1),
        ("b", None, 2),
        ("b", "7", 3),
    ]


@pytest.mark.parametrize(
    ("last", "kept"),
    [
        ("cpu_used=80, cpu_total=1", False),
        ("cpu_used=80", False),
        ('cpu_used=80, cpu_total="', False),
        ("cpu_used=80, cpu_total=100", True),
        ("cpu_percent=8%", True),
        ('cpu_used=80, cpu_total="1"', True),
    ],
)
def test_a_last_line_without_a_newline(tmp_path, last, kept):
    log = tmp_path / "a.log"
    log.write_text(f"2024-03-01 00:00, cpu_used=80, cpu_total=100\n#\n2024-03-01 00:05, {last}")
    dataset = load(log)
    assert dataset.snapshots.counts["kept"] == 1 + kept
    assert kept or problems(dataset) == [(3, "rejected", "unfinished: it may be half written")]
