"""QOS, exit code, hosts, billing, energy, reservation, wckey and held cores, from each format."""

import polars as pl
import pytest

from tests.logparse.jobs import test_gridengine as gridengine
from tests.logparse.jobs import test_lsf as lsf
from tests.logparse.jobs import test_pbs as pbs
from tests.logparse.jobs import test_sacct_json as js
from tests.logparse.jobs.test_sacct import ELEVEN, HOUR, TEN, XDMOD_ROW
from tests.support import job_records
from tests.support.job_records import read, read_files, reconciled
from tests.support.needs import case, real_data, stored_by_release

NEW = ("qos", "exit_code", "hosts", "billing", "energy_joules", "reservation", "wckey")
TRES = "JobID|Start|End|AllocTRES"


def test_sacct_gives_them_all():
    found = read(
        "JobID|QOS|State|ExitCode|Start|End|AllocTRES|ReqTRES|NodeList|Reservation|WCKey",
        f"1|high|FAILED|1:0|{HOUR}|billing=12,cpu=4,energy=900,node=3|billing=1|n[1-2],g1|talk|*sim",
        f"2|low|RUNNING|0:0|{TEN}|Unknown|billing=4,cpu=4,node=1||n1||sim",
        f"3|low|CANCELLED|0:0|None|{TEN}||billing=2,cpu=2|None assigned||*",
    )
    assert found(*NEW) == [
        ("high", "1:0", "n[1-2],g1", 12, 900, "talk", "sim"),
        ("low", None, "n1", 4, None, None, "sim"),
        ("low", None, None, 2, None, None, None),
    ]
    assert (found("cores", "nodes")[0], found.problems) == ((4, 3), [])
    assert read(XDMOD_ROW)("qos", "exit_code", "hosts") == [("normal", "0:0", "n1")]


def test_no_billing_is_zero_only_where_slurm_bills_others():
    free, billed = f"1|{HOUR}|cpu=4,node=1", f"2|{HOUR}|billing=4,cpu=4,node=1"
    files = (f"{TRES}\n{free}\n{other}\n" for other in (billed, f"3|{HOUR}|"))
    assert read_files(*files)("billing") == [0, 4, None, None]
    assert read(TRES, billed, free)("billing") == [4, 0]


def test_energy_in_slurms_units_and_sentinels():
    texts = ["1500", "1.50K", "2.25M", "0", "", "4294967294", "18446744073709551614", "18.45?"]
    found = read(
        "JobID|Start|End|ConsumedEnergy", *(f"{n}|{HOUR}|{text}" for n, text in enumerate(texts))
    )
    assert (found("energy_joules"), found.problems) == ([1500, 1500, 2.25e6, *[None] * 5], [])
    lists = ["cpu=1,energy=1234,node=1", "cpu=1,energy=1234", "energy=1234,cpu=1"]
    lists += ["cpu=1,energy=18446744073709551614,node=1", "cpu=1,license/energy=7,node=1"]
    found = read(f"{TRES}|ConsumedEnergy", *(f"{n}|{HOUR}|{t}|1.23K" for n, t in enumerate(lists)))
    assert found("energy_joules", "cores") == [(1234, 1)] * 3 + [(1230, 1)] * 2


def test_a_list_cut_short_in_its_energy_does_not_pass_for_whole():
    found = read(f"{TRES}|NCPUS", f"1|{HOUR}|cpu=4,energy=12+|4")
    assert found("energy_joules", "gpus", "cores") == [(None, None, 4)]


def test_steps_give_the_energy_that_slurm_would_add_up():
    rows = {"1": "", "1.batch": 10, "1.0": 200, "2": 0, "2.batch": 10, "2.extern": 300, "2.0": 200}
    rows |= {"3": 999, "3.0": 200, "4": 0, "4.0": 0}
    found = read(
        "JobID|Start|End|ConsumedEnergyRaw",
        *(f"{id}|{HOUR}|{joules}" for id, joules in rows.items()),
        f"5|{TEN}|Unknown|",
        f"5.0|{HOUR}|200",
    )
    assert found("energy_joules") == [210, 300, 999, None, None]


def test_what_is_unreadable_or_impossible_is_left_out_with_one_warning_for_many():
    found = read(
        f"{TRES}|ConsumedEnergyRaw|NodeList",
        f"1|{HOUR}|billing=x,cpu=4,node=1|lots|n[001-+",
        f"2|{HOUR}|billing=4,cpu=4,node=1|lots|n1",
        f"3|{HOUR}|||",
    )
    assert found("cores", "billing", "energy_joules", "hosts")[:2] == [
        (4, None, None, None),
        (4, 4, None, "n1"),
    ]
    assert [reason for _, _, reason in found.problems] == [
        'cannot read energy_joules "lots"; left out (and 1 more like it)',
        'cannot read hosts "n[001-+", which sacct cut short; use sacct -P; left out',
        "cannot read billing; left out",
    ]
    # A terawatt-hour, and 10 kWh, from one node in an hour.
    lists = ["billing=-1,energy=3600000000000000", "billing=1,energy=-5", "energy=36000000"]
    found = read(TRES, *(f"{n}|{HOUR}|cpu=4,{text},node=1" for n, text in enumerate(lists)))
    assert found("billing", "energy_joules") == [(None, None), (1, None), (0, 36e6)]
    assert [reason for _, _, reason in found.problems] == [
        "billing -1 is impossible for this job; left out",
        "energy_joules 3600000000000000 is impossible for this job; left out (and 1 more like it)",
    ]


def test_doubt_about_a_new_column_costs_no_row():
    found = read("JobID|QOS|Start|End|Comment|WCKey|SubmitLine", f"1|high|{HOUR}|a|b|c|d")
    assert found("id", "qos", "wckey") == [("1", "high", None)]
    assert found.problems == [(2, "warning", "an extra '|' puts the wckey in doubt; left out")]


def test_a_last_line_with_no_newline_is_kept_without_a_number_that_may_be_cut():
    assert read_files(f"JobID|Start|End|QOS\n1|{HOUR}|high")("qos") == ["high"]
    found = read_files(f"JobID|Start|End|ConsumedEnergyRaw\n1|{HOUR}|1200\n2|{HOUR}|12")
    assert found("id", "energy_joules") == [("1", 1200), ("2", None)]
    assert [problem[:2] for problem in found.problems] == [(3, "warning")]


def test_job_tables_and_our_own_export():
    hour = f"{TEN},{ELEVEN}"
    found = read(
        "job_id,user,start,end,cores,qos,exit_code,hosts,billing,energy_joules,reservation,wckey,"
        "held_cores",
        f'1,ana,{hour},2,high,1:0,"n[1-2],g1",2.5,1.5e6,talk,sim,8',
        f'2,ana,{hour},2,,01:00:00,n1/0*2+n2/0+n1/1,,"1,500,000",,,1',
    )
    assert found(*NEW, "held_cores") == [
        ("high", "1:0", "n[1-2],g1", 2.5, 1.5e6, "talk", "sim", 8),
        (None, "1:0", "n1,n2", None, 1.5e6, None, None, None),
    ]
    assert found.problems == [(3, "warning", "held_cores 1 is impossible for this job; left out")]
    # That energy could be in any unit, and those hosts are a count.
    found = read("job_id,user,start,end,Exit Status,energy,hosts", f"1,ana,{hour},271.0,5,4")
    assert found("exit_code", "energy_joules", "hosts") == [("271", None, None)]


def test_sacct_json():
    def code(number=js.UNSET, signal=js.UNSET):
        return {"status": ["ERROR"], "return_code": number, "signal": {"id": signal}}

    def step(name, joules):
        return {"step": {"name": name}, "statistics": {"energy": {"consumed": js.wrapped(joules)}}}

    named = {"qos": "high", "nodes": "n[1-2]", "reservation": {"id": 4, "name": "talk"}}
    named |= {"wckey": {"wckey": "sim", "flags": ["ASSIGNED_DEFAULT"]}}
    billed = {"allocated": js.tres(cpu=4, billing=12, energy=900)}
    success = {"status": "SUCCESS", "return_code": 0}
    jobs = [
        js.job(1, exit_code=code(js.wrapped(2)), tres=billed, **named),
        js.job(2, exit_code=code(signal=js.wrapped(9)), steps=[step("a", 5), step("b", 6)]),
        js.job(3, exit_code=success, steps=[step("extern", 7), step("b", 6)]),
        js.job(4, exit_code=success, state={"current": "FAILED"}, reservation={"name": 0}),
        js.job(5, exit_code={"status": "SIGNALED", "signal": {"signal_id": 15}}),
        js.job(6, exit_code=code("?"), tres={"allocated": js.tres(cpu=4, billing="?", energy="?")}),
    ]
    found = read(js.export(*jobs))
    assert found(*NEW)[0] == ("high", "2:0", "n[1-2]", 12, 900, "talk", "sim")
    assert found("exit_code") == ["2:0", "0:9", "0:0", None, "0:15", None]
    assert found("energy_joules") == [900, 11, 7, None, None, None]
    assert [kind for _, kind, _ in found.problems] == ["warning"] * 2


def test_the_completion_log_bills_only_a_job_that_got_what_it_asked_for():
    line = case("slurm-jobcomp/jobcomp.log").read_text().split("\n")[0]
    line = line.replace("ReservationName=", "ReservationName=talk").replace("WcKey=", "WcKey=*sim")
    line = line.replace(" ExitCode=0:0", " ExitCode=3:0")
    found = read(line, line.replace("ProcCnt=8", "ProcCnt=64"))
    assert found(*NEW)[0] == ("normal", "3:0", "n[01-02]", 8, None, "talk", "sim")
    assert found("billing") == [8, None]


def test_pbs_and_torque():
    who = f"{pbs.WHO} resvname='my talk' resvID=R8.srv"
    kwh = f"{pbs.ASKED} resources_used.energy=0.5"
    found = read(
        pbs.ended(who=who, asked=kwh, exit=271), pbs.ended("2", who=f"{pbs.WHO} resvID=R9")
    )
    assert found(*NEW) == [
        (None, "271", "n1,n2", None, 1.8e6, "my talk", None),
        (None, "0", "n1,n2", None, None, "R9", None),
    ]
    keys = "exec_host=b/0+a/0+b/1 Resource_List.qos=high Resource_List.advres=talk.1"
    found = read(*(pbs.torque(f"{keys} resources_used.energy_used={n}") for n in (900, 0)))
    assert found(*NEW)[0] == ("high", "0", "b,a", None, 900, "talk.1", None)
    assert found("energy_joules") == [900, None]


def test_each_pbs_attempt_holds_what_its_own_start_says():
    def started(cores, id="1.srv"):
        return pbs.started(id).replace("assigned.ncpus=8", f"assigned.ncpus={cores}")

    later = job_records.TEN + job_records.HOUR
    found = read(
        *(started(16), started(64, "2"), pbs.ended(type="R")),
        *(started(32), pbs.ended(start=later, end=later + 60, attempt=2, wall="00:01:00")),
        *(pbs.ended("3"), started(4, "4")),
    )
    assert found("id", "held_cores") == [("2", 64), ("1", 16), ("1", 32), ("3", None), ("4", None)]
    assert found.problems == [(7, "warning", "held_cores 4 is impossible for this job; left out")]


def test_grid_engine():
    task = gridengine.line(part="1.n2").replace(":n1:", ":n2:")
    reserved = gridengine.line(exit=137).removesuffix(":0:0") + ":12:1709280000"
    found = read(task, task, reserved, gridengine.line(id=2, start=0, end=0, failed=26))
    assert found("exit_code", "hosts", "reservation") == [("137", "n1,n2", "12"), (None,) * 3]
    found = read(gridengine.json_line(hostname="n1", exit_status=2, arid=12))
    assert found("exit_code", "hosts", "reservation") == [("2", "n1", "12")]


def test_lsf():
    line = lsf.line(status=32).replace('"P1" 0 ', '"P1" 256 ')
    line = line.replace('1048576 0 "" "" "" ""', '1048576 0 "" "" "ana#0" "gold"')
    found = read(line, lsf.line(start=0, hosts="0", status=32))
    assert found("exit_code", "hosts", "reservation", "qos") == [
        ("256", "n1,n2", "ana#0", "gold"),
        (None,) * 4,
    ]


def test_a_live_openpbs_held_a_whole_node_for_its_exclusive_job():
    runs = reconciled(real_data("openpbs-live/accounting")).runs.collect()
    held = (runs["held_cores"] * runs["seconds"]).sum()
    assert (runs["core_seconds"].sum(), held) == (1310, 1550)


def test_billing_in_a_releases_files_is_sreports():
    runs = reconciled(stored_by_release("0dd5e94/slurm")).runs
    billed = runs.group_by("account").agg(pl.col("billing_seconds").sum()).collect()
    assert dict(billed.rows()) == {"chem": 1084, "phys": 946}


def test_phillips_by_qos():
    runs = reconciled(real_data("scheduler/sacct/xdmod-phillips.log.gz")).runs
    hours = runs.group_by("qos").agg(pl.col("core_seconds").sum() / 3600).collect()
    expected = {"banana-cream": 276.9422, "chestnut": 3079.9728, "coconut-cream": 8411.0733}
    assert {qos: h for qos, h in hours.rows() if h} == pytest.approx(expected, abs=1e-4)
