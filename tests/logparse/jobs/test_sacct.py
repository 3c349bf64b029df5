"""`sacct -P`, trap by trap. Every run here is on 1 March 2024."""

from datetime import datetime

import pytest

from logparse.batch import Options
from logparse.catalog import Catalog
from logparse.files import unpack
from tests.support.job_records import with_records

TEN, ELEVEN, NOON = (f"2024-03-01T{hour}:00:00" for hour in (10, 11, 12))
HOUR = f"{TEN}|{ELEVEN}"
MB, GB = 2**20, 2**30
XDMOD_ROW = (
    f"7_1|8|tiny|short|normal|bio|lab|50|ana|1001|{TEN}|{TEN}|{HOUR}|01:00:00|0:0|COMPLETED|1|4|4|"
    "1000Mc|cpu=4,node=1|cpu=4,mem=4000M,node=1|02:00:00|n1|mesh"
)


def at(hour, minute=0):
    return datetime(2024, 3, 1, hour, minute)


class Read:
    def __init__(self, path, columns="", date_order=None):
        catalog = Catalog([path], Options(date_order, tuple(filter(None, columns.split("|")))))
        catalog.update()
        by_kind, skipped = catalog.lines()
        self.jobs = with_records(by_kind["jobs"])
        self.skipped = " ".join(item.reason for item in skipped)
        self.problems = self.jobs.problems.select("line", "kind").rows()
        self.reasons = " ".join(self.jobs.problems["reason"])
        self.counted = sum(member.lines for member in self.jobs.members)

    def __call__(self, *names):
        if not self.jobs.rows.height:
            return []
        rows = self.jobs.rows.select(names)
        return rows.rows() if len(names) > 1 else rows.to_series().to_list()


@pytest.fixture
def read(tmp_path):
    def write_and_read(*lines, end="\n", **options):
        (tmp_path / "jobs").write_text("\n".join(lines) + end)
        return Read(tmp_path / "jobs", **options)

    return write_and_read


@pytest.fixture
def one(read):
    """What a job that ran for an hour has in these fields, given these other cells."""

    def fields(names, **cells):
        cells = {"JobID": "1", "Start": TEN, "End": ELEVEN} | cells
        cells = {name: cell for name, cell in cells.items() if cell is not None}
        found = read("|".join(cells), "|".join(cells.values()))
        assert found.problems == []
        return found(*names.split())[0]

    return fields


def test_xdmods_layout_needs_no_header(read):
    found = read(XDMOD_ROW)
    assert found("line", "id", "cluster", "queue", "account", "group", "user", "name") == [
        (1, "7_1", "tiny", "short", "bio", "lab", "ana", "mesh")
    ]
    assert found("start", "end", "local", "elapsed", "time_limit", "cores", "nodes", "gpus") == [
        (at(10), at(11), True, 3600, 7200, 4, 1, 0)
    ]
    assert read(f"{XDMOD_ROW}|")("name") == ["mesh"]
    assert read(f"{XDMOD_ROW}|two")("name") == ["mesh|two"]


def test_other_layouts_need_columns_and_a_header_wins(read):
    row = f"1|ana|{HOUR}|4"
    assert "name its 5 columns with --columns" in read(row).skipped
    assert read(row, columns="JobID|User%20|start|End|NCPUS")("user", "cores") == [("ana", 4)]
    assert read(f"{row}|", columns="JobID|User|Start|End|NCPUS")("cores") == [4]
    assert "does not fit the 4 names" in read(row, columns="JobID|Start|End|NCPUS").skipped
    headed = read("JobID|Account|Start|End|NCPUS", row, columns="JobID|User|Start|End|NCPUS")
    assert headed("account", "user") == [("ana", None)]
    assert read(XDMOD_ROW, columns="JobID|User|Start|End|NCPUS")("user") == ["ana"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["JobID|User|Elapsed|NCPUS", "1|ana|01:00:00|4"], "without Start and End"),
        (["JobID|Start|NCPUS", f"1|{TEN}|4"], "without End"),
        (["User|Start|End|NCPUS", f"ana|{HOUR}|4"], "without JobID"),
        (
            ["JobID       State", "------ ----------", "1       COMPLETED"],
            "without Start, End and AllocTRES",
        ),
        (["JobID|Start|End"], "header"),
    ],
)
def test_output_that_cannot_be_used_says_why(read, lines, cause):
    assert cause in read(*lines).skipped


@pytest.mark.parametrize("delimiter", ["|", ",", ";", "\t", "@", "^|^", "§", "\x1f", " | "])
@pytest.mark.parametrize("trailing", [False, True])
def test_delimiters(read, delimiter, trailing):
    rows = (
        ["jobid", "START", "End", "AllocTRES", "User"],
        ["1", TEN, ELEVEN, "cpu=4,gres/gpu=1,node=1", "ana"],
    )
    found = read(*(delimiter.join(row + [""] * trailing) for row in rows))
    assert found("user", "cores", "gpus") == [("ana", 4, 1)]


def test_a_name_that_opens_with_a_hash_is_no_comment(read):
    found = read("JobName|JobID|Start|End", "# March", f"#1|a|7|{HOUR}")
    assert (found("name", "id"), found.counted) == ([("#1|a", "7")], 1)


def test_a_table_that_a_spreadsheet_saved(read):
    found = read(
        "March usage,,,,,,",
        ",,,,,,",
        "JobID,JobName,User,Start,End,AllocTRES,MaxRSS",
        '1,"a, ""b""",ana,3/1/2024 10:00,3/13/2024,"cpu=4,node=1",',
        '1,was step 1.0,,3/1/2024 10:00,3/1/2024 11:00,"cpu=4,node=1",2M',
        ",,,,,,",
    )
    assert found("line", "name", "start", "end", "cores", "memory_used") == [
        (4, 'a, "b"', at(10), datetime(2024, 3, 13), 4, 2 * MB)
    ]
    assert (found.problems, found.counted) == ([], 2)


def test_dates_that_could_be_either_way_round_are_not_guessed(read):
    lines = "JobID;Start;End", "1;01.03.2024 10:00;01.03.2024 11:00"
    assert "--date-order" in read(*lines).skipped
    assert read(*lines, date_order="day-first")("start") == [at(10)]


def test_joined_exports_change_their_columns(read):
    found = read(
        *("JobID|User|Account|Start|End", f"1|ana|bio|{HOUR}"),
        *("jobid|account|user|start|end", f"2|bio|ben|{HOUR}"),
        *("JobID|State", "3|FAILED"),
        *("Start,End,JobIDRaw,User", f"{TEN},{ELEVEN},4,cy"),
    )
    assert found("line", "id", "user") == [(2, "1", "ana"), (4, "2", "ben"), (8, "4", "cy")]
    assert (found.problems, found.counted) == ([(6, "rejected")], 4)


@pytest.mark.parametrize(
    ("start", "end", "local"),
    [
        (TEN, ELEVEN, True),
        ("2024-03-01 10:00:00", "1 Mar 2024 11:00 AM", True),
        ("1709287200", "1709290800", False),
        ("2024-03-01T12:00:00+0200", "2024-03-01T11:00:00Z", False),
    ],
)
def test_times(one, start, end, local):
    assert one("start end local", Start=start, End=end) == (at(10), at(11), local)


@pytest.mark.parametrize(
    "row",
    [
        f"1|{TEN}|1709290800|4|01:00:00",
        f"1|{TEN}|2024-03-01T11:00:0|4|01:00:00",
        f"1|Ystday 10:00|{ELEVEN}|4|01:00:00",
        f"1|{HOUR}|four|01:00:00",
        f"1|{HOUR}|-4|01:00:00",
        f"1|{HOUR}|1.024|01:00:00",
        f"1|{HOUR}|4|01:00",
        f"x|{HOUR}|4|01:00:00",
    ],
)
def test_a_value_that_usage_rests_on_must_be_readable(read, row):
    found = read("JobID|Start|End|NCPUS|Elapsed", row)
    assert (found("id"), found.problems) == ([], [(2, "rejected")])


def test_any_other_value_is_left_out_with_a_warning(read):
    found = read("JobID|Start|End|ReqMem", f"1|{HOUR}|lots")
    assert (found("memory_requested"), found.problems) == ([None], [(2, "warning")])
    assert 'reqmem "lots"' in found.reasons


def test_columns_stand_in_for_one_another(one):
    assert one("end", End=None, Elapsed="1-00:30:00") == datetime(2024, 3, 2, 10, 30)
    assert one("end phase", End=None, ElapsedRaw="60", State="RUNNING") == (None, "running")
    assert one("start", Start=None, ElapsedRaw="1800") == at(10, 30)
    assert one("id user", JobID=None, JobIDRaw="9", UID="1001") == ("9", "1001")
    assert one("cores", CPUTimeRAW="14400") == 4
    assert one("cores", CPUTime="04:00:00", Elapsed="00:30:00") == 8
    assert one("elapsed", CPUTimeRAW="7200", NCPUS="4") == 1800
    assert one("elapsed", Suspended="00:10:00") == 3000
    assert one("cores", ReqCPUS="4") is None
    assert one("cores nodes", AllocCPUS="1.50K", NodeList="n[01-03,07],r[1-2]c[1-2],g") == (1536, 9)
    assert one("time_limit", TimelimitRaw="90") == 5400
    assert one("time_limit", Timelimit="UNLIMITED") is None
    assert one("time_limit", TimelimitRaw="Partition_Limit") is None


@pytest.mark.parametrize(
    ("cells", "gpus"),
    [
        ({"AllocTRES": "cpu=8,gres/gpu:l40=2,gres/gpu=2"}, (2, "l40")),
        ({"AllocTRES": "cpu=8,gres/gpu:l40=1,gres/gpu:a100=2"}, (3, "a100+l40")),
        ({"AllocTRES": "cpu=8,gres/gpumem=4G,gres/gpuutil=90,gres/tmpfs=2"}, (0, None)),
        ({"AllocTRES": "cpu=8,gres/shard:l4=2,gres/shard=2"}, (None, "shard")),
        ({"AllocTRES": "cpu=8,gres/npu=8"}, (None, "npu")),
        ({"AllocGRES": "mps:50"}, (None, "mps")),
        ({"AllocTRES": ""}, (None, None)),
        ({"ReqTRES": "cpu=8,gres/gpu=2"}, (None, None)),
        ({"AllocGRES": "gpu:v100:2,mic:1", "AllocTRES": "cpu=8"}, (2, "v100")),
        ({"AllocGRES": "7696487:4"}, (4, None)),
        ({"AllocGRES": "gpu:2080:3"}, (3, "2080")),
        ({"AllocGRES": ""}, (0, None)),
    ],
)
def test_gpus(one, cells, gpus):
    assert one("gpus gpu_type", **cells) == gpus


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("1000Mc", 8000 * MB),
        ("3Gn", 6 * GB),
        ("62.50G", 62.5 * GB),
        ("2147484648Mn", 8000 * MB),
        ("0n", None),
        ("0?", None),
    ],
)
def test_memory_asked_for_by_eight_cores_on_two_nodes(one, text, size):
    assert one("memory_requested", NCPUS="8", NNodes="2", ReqMem=text) == size


def test_states_and_phases(read):
    found = read(
        "JobID|Start|End|State|NCPUS|ReqCPUS|NodeList",
        f"1|{HOUR}|CANCELLED by 1001|2|1|n1",
        f"2|{HOUR}|OUT_OF_ME+|2|1|n1",
        f"3|{HOUR}|cd|2|1|n1",
        f"4|{HOUR}|RUNNING|2|1|n1",
        f"5|{TEN}|Unknown|CANCELLED+|2|1|n1",
        "6_[5-9%2]|Unknown|Unknown|PENDING|0|1|None assigned",
        f"7+0|None|{ELEVEN}|CANCELLED|0|1|None assigned",
        f"8|{ELEVEN}|{ELEVEN}|CANCELLED|0|1|None assigned",
    )
    assert found("id", "state", "phase", "start", "end", "cores") == [
        ("1", "CANCELLED", "finished", at(10), at(11), 2),
        ("2", "OUT_OF_MEMORY", "finished", at(10), at(11), 2),
        ("3", "COMPLETED", "finished", at(10), at(11), 2),
        ("4", "RUNNING", "running", at(10), None, 2),
        ("5", "CANCELLED", "running", at(10), None, 2),
        ("6_[5-9%2]", "PENDING", "waiting", None, None, 1),
        ("7+0", "CANCELLED", "finished", None, at(11), 1),
        ("8", "CANCELLED", "finished", None, at(11), 1),
    ]


def test_steps_supply_cpu_time_and_memory(read):
    found = read(
        "JobID|Start|End|NNodes|TotalCPU|MaxRSS|NTasks|TRESUsageInTot",
        f"1|{HOUR}|2|00:00:00|||",
        f"1.batch|{HOUR}|1|01:30.500|5M|1|",
        f"1.0|{HOUR}|2|1-00:00:00|2M|4|",
        f"2|{HOUR}|2|00:10:00|||",
        f"2.0|{HOUR}|2|00:01:00|2M|4|cpu=00:01:00,mem=3M,vmem=9G",
        f"3|{HOUR}|1|00:00:00|||",
        f"3.0|{HOUR}|1|00:00:00|2048||",
        f"4|{HOUR}|2|00:00:00|||",
        f"4.0|{HOUR}|2|00:00:01|2M||",
        f"5|{HOUR}|1|00:00:00|||",
        f"6.0|{HOUR}|1|00:00:09|2M|1|",
    )
    assert found("id", "cpu_seconds", "memory_used") == [
        ("1", 86490.5, 8 * MB),
        ("2", 600, 3 * MB),
        ("3", 0, 2048),
        ("4", 1, None),
        ("5", None, None),
    ]
    assert (found.problems, found.counted) == ([], 11)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3), (1, 3, 0, 2), (0, 0, 2, 1, 1, 3)])
def test_steps_go_to_their_own_attempt(read, order):
    rows = (
        f"1|{HOUR}||",
        f"1.batch|{HOUR}|00:00:01|1",
        f"1|{ELEVEN}|{NOON}||",
        f"1.batch|{ELEVEN}|{NOON}|00:00:02|1",
    )
    found = read("JobID|Start|End|TotalCPU|NTasks", *(rows[index] for index in order))
    assert dict(found("start", "cpu_seconds")) == {at(10): 1, at(11): 2}


def test_a_delimiter_in_a_name(read):
    header = "JobID|JobName|User|Start|End|Constraints|Comment"
    found = read(header, f"1|sort|uniq|ana|{HOUR}|a|b|c")
    assert (found("name", "user"), found.problems) == ([("sort|uniq", "ana")], [])
    found = read("JobID|JobName|User|Comment|Start|End", f"1|sort|uniq|ana|x|{HOUR}")
    assert (found("id"), found.problems) == ([], [(2, "rejected")])
    assert "ambiguous" in found.reasons


def test_a_line_break_in_a_name(read):
    found = read("JobID|Start|End|JobName", f"1|{HOUR}|first", "second", "", f"2|{HOUR}|x")
    assert (found("name"), found.problems) == (["first\nsecond", "x"], [(3, "warning")])
    found = read("JobID|JobName|User|Start|End", "1|first", "", f"a|b|ana|{HOUR}")
    assert found("line", "name", "user") == [(2, "first\n\na|b", "ana")]
    assert found.problems == [(2, "warning")]


@pytest.mark.parametrize(
    "damaged",
    [
        "2",
        "2|2024-03-01T1",
        f"2|{HOUR}",
        f"01T10:00:00|{ELEVEN}|tail",
        f"2|{HOUR}|x3|{HOUR}|joined",
        "sacct: error: slurmdbd: Connection refused",
        f"2|{HOUR}|{'x' * 70_000}",
    ],
    ids=range(7),
)
def test_a_damaged_row_is_no_part_of_a_name(read, damaged):
    found = read("JobID|Start|End|JobName", f"1|{HOUR}|a", damaged, f"4|{HOUR}|b")
    assert (found("name"), found.problems) == (["a", "b"], [(3, "rejected")])


def test_a_last_line_is_read_only_if_more_of_it_could_change_no_figure(read):
    found = read("JobID|Start|End|NCPUS", f"1|{HOUR}|128", f"2|{HOUR}|12", end="")
    assert (found("cores"), found.problems) == ([128], [(3, "rejected")])
    assert read("JobID|Start|End|NCPUS|", f"2|{HOUR}|12|", end="")("cores") == [12]
    assert read("JobID|Start|End|NCPUS|", f"2|{HOUR}|12", end="")("cores") == []
    assert read("JobID|Start|End", f"2|{HOUR}", end="")("end") == [at(11)]
    assert read("JobID|Start|End", f"2|{HOUR}"[:-3], end="")("end") == []
    assert read(XDMOD_ROW, end="")("cores") == [4]


def test_blocks_never_part_a_job_from_its_lines(read, monkeypatch):
    monkeypatch.setattr(unpack.Stream.read, "__defaults__", (301,))
    lines = ["JobID|Start|End|TotalCPU|JobName"]
    for job in range(400):
        lines += [f"{job}|{HOUR}||a", *["b"] * (job % 2)]
        lines += [f"{job}.{step}|{HOUR}|00:00:01|s" for step in range(3)]
    assert read(*lines)("name", "cpu_seconds") == [("a", 3), ("a\nb", 3)] * 200


def test_files_in_one_batch_do_not_affect_one_another(tmp_path):
    header = "JobID|Start|End|TotalCPU|JobName\n"
    (tmp_path / "a").write_text(f"{header}1|{HOUR}||a\n")
    (tmp_path / "b").write_text(f"{header}stray\n1.0|{HOUR}|00:00:01|s\n")
    found = Read(tmp_path)
    assert (found("name", "cpu_seconds"), found.problems) == ([("a", None)], [(2, "rejected")])
