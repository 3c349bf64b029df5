"""The [fields] setting."""

import polars as pl
import pytest

from clusteruse.errors import InputError
from clusteruse.questions.quality import unmatched_fields
from clusteruse.settings import load_settings
from tests.logparse.jobs import test_pbs as pbs
from tests.logparse.jobs.test_sacct import ELEVEN, HOUR, NOON, TEN, XDMOD_ROW
from tests.support import job_records
from tests.support.job_records import GB, at, read, reconciled
from tests.support.logs import jobs
from tests.support.needs import real_data


def test_pbs_keys_come_first_and_the_usual_ones_stand_in():
    keys = "Resource_List.ngpu=2 Resource_List.gpu_type=a100 Resource_List.rank='very high' x-j=900"
    keys += f" x-mem=3gb x-limit=100:00:00 x-ready={job_records.TEN - 60}"
    who = pbs.WHO.replace("_pbs_project_default", "P2")
    fields = {"gpus": "Resource_List.ngpu", "qos": "Resource_List.rank", "account": "project"}
    fields |= {"energy_joules": "x-j", "memory_used": "x-mem", "time_limit": "x-limit"}
    fields |= {"eligible": "x-ready", "wckey": "user"}
    usual = pbs.ended("2", asked=f"{pbs.ASKED} Resource_List.ngpus=1")
    found = read(pbs.ended(who=who, asked=keys), usual, **fields)
    assert found(*fields, "gpu_type") == [
        (2, "very high", "P2", 900, 3 * GB, 360_000, at(9, 59), "ana", "a100"),
        (1, None, "P1", None, GB, 108_000, at(9, 1), "ana", None),
    ]
    assert found.problems == []


def test_an_unreadable_value_costs_no_row_and_a_name_cannot_pose_as_a_key():
    who = 'user=ana jobname="a x-qos=high b" queue=cpu'
    found = read(pbs.ended(who=who, asked="x-gpus=two"), gpus="x-gpus", qos="x-qos")
    assert found("id", "gpus", "qos") == [("1", None, None)]
    assert found.problems == [(1, "warning", 'cannot read gpus "two"; left out')]


def test_a_table_that_is_known_only_by_its_mapping():
    lines = ("Ticket,Who,T0,T1,Width,Took,Outcome,nodes", f"a7,ana,{TEN},{NOON},4,60,CD,n[1-3]")
    assert read(*lines).records.is_empty()
    fields = {"id": "ticket", "user": "who", "start": "t0", "end": "T1", "cores": "Width"}
    fields |= {"elapsed": "Took", "state": "Outcome", "hosts": "nodes"}
    found = read(*lines, *lines, **fields)
    row = ("a7", "ana", at(10), at(12), 4, 60, "COMPLETED", "n[1-3]", 3)
    assert (found(*fields, "nodes"), found.problems) == ([row] * 2, [])


def test_a_column_outranks_the_usual_one_and_may_serve_twice():
    found = read(
        "job_id,user,owner_login,queue,start,began,end,cpus,real_cpus",
        f"1,1001,ana,gpu,{TEN},{ELEVEN},{NOON},1,4",
        f"2,1002,,gpu,{TEN},{ELEVEN},{NOON},1,4",
        user="owner_login",
        qos="queue",
        start="began",
        cores="real_cpus",
    )
    assert found("user", "queue", "qos", "start", "cores") == [
        ("ana", "gpu", "gpu", at(11), 4),
        ("1002", "gpu", "gpu", at(11), 4),
    ]


def test_sacct_columns_with_or_without_a_header():
    rows = (f"7_1|8|{HOUR}|bio|P9", f"7_1.0|8.0|{HOUR}|bio|")
    header = "JobID|JobIDRaw|Start|End|Account|Comment"
    assert read(header, *rows, account="Comment", id="JobIDRaw")("id", "account") == [("8", "P9")]
    assert read(XDMOD_ROW, account="Group")("account", "group") == [("lab", "lab")]


def test_a_key_that_no_record_has_is_told(tmp_path):
    (tmp_path / "log").write_text(f"{pbs.ended()}\n")
    (tmp_path / "table").write_text(f"ticket,user,start,end\n1,ana,{TEN},{NOON}\n")
    fields = {"id": "ticket", "qos": "queue", "user": "ownr"}
    assert unmatched_fields(tuple(fields.items()), reconciled(tmp_path, **fields).recorded) == [
        "[fields] takes user from 'ownr', for which no job has a value. Is it spelled so?"
    ]


def test_derechos_energy():
    folder = real_data("scheduler/pbs/derecho")
    runs = reconciled(folder, energy_joules="resources_used.x-ncar-energy").runs
    joules = runs.filter("closes", phase="finished").select(pl.col("energy_joules").sum())
    assert joules.collect().item() / 3.6e6 == pytest.approx(1336.93, abs=0.005)


def settings_of(tmp_path, text):
    (tmp_path / "c.toml").write_text(text)
    return load_settings(config=tmp_path / "c.toml")


def test_a_cluster_adds_to_the_fields_at_the_top(tmp_path):
    clusters = '[[clusters]]\nname = "a"\nlogs = "a"\n[[clusters]]\nname = "b"\nlogs = "b"\n'
    text = f'[fields]\nqos = "q"\nuser = "u"\n{clusters}[clusters.fields]\nqos = "own"\n'
    assert [dict(each.fields) for each in settings_of(tmp_path, text).clusters] == [
        {"qos": "q", "user": "u"},
        {"qos": "own", "user": "u"},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[fields]\nqos = "q"\nacount = "p"', "line 3: .*'acount'. Did you mean 'account'"),
        ('logs = "x"\nfields = {energy = "e"}', "line 2: .*Did you mean 'energy_joules'"),
        ('[[clusters]]\nname = "a"\nlogs = "a"\nfields.gpu = "g"', "line 4: .*mean 'gpus'"),
        ("[fields]\ngpus = 4", "line 2: .*gpus must be a key or a column's name"),
        ('fields = "qos"', r"line 1: .*written as a \[fields\] table"),
    ],
)
def test_a_mistake_in_the_settings_is_placed(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"c\.toml, {message}"):
        settings_of(tmp_path, text)


@pytest.mark.slow
def test_the_command_follows_a_change_of_the_setting_past_the_cache(tmp_path):
    (tmp_path / "log").write_text(f"{pbs.ended()}\n")
    for key, account in (("group", "lab"), ("queue", "cpu")):
        (tmp_path / "c.toml").write_text(f'[fields]\naccount = "{key}"\n')
        [row] = jobs(tmp_path / "log", "--config", tmp_path / "c.toml", "--list")
        assert row["account"] == account
