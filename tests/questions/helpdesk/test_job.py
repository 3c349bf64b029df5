"""One job, on a morning short enough to work out by eye."""

import json
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from clusteruse.errors import InputError
from clusteruse.questions.job.explain import explain
from clusteruse.questions.job.find import ids_of
from clusteruse.questions.job.ticket import sentences
from tests.support import events
from tests.support.accounting import sacct
from tests.support.logs import cli, jobs, load, steady, write

HEADER = "JobID|User|Partition|State|ExitCode|Submit|Start|End|Timelimit|AllocTRES|TotalCPU|MaxRSS"
HEADER += "|NodeList|JobName"


def row(id, state, times, hosts="n1", user="ana", cores=8, cpu="", gpus=0):
    """Each asks for 16 GB and 4 hours. `times` are of its submission, start and end."""
    stamps = "|".join(f"@{time}" if time != "-" else "Unknown" for time in times.split())
    size = f"cpu={cores},gres/gpu={gpus},mem=16G,node=1"
    code = "2:0" if state == "FAILED" else "0:0"
    return f"{id}|{user}|cpu|{state}|{code}|{stamps}|04:00:00|{size}|{cpu}||{hosts}|fold"


def why(kind, time, **more):
    return json.dumps({"why": kind, "time": f"2024-03-01T{time}:00Z", **more})


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    sacct(
        folder / "jobs.txt",
        HEADER,
        *(row(n, "COMPLETED", f"06:00 06:{n}0 07:00", user="cy") for n in range(1, 6)),
        row(10, "COMPLETED", "08:00 09:00 10:00", "n[1-2]", cpu="02:00:00"),
        "10.batch|||COMPLETED|0:0|@09:00|@09:00|@10:00||cpu=8,node=1|02:00:00|4G|n1|batch",
        row(11, "TIMEOUT", "07:30 07:30 08:30", "n3", user="zebedee", cores=32),
        row(20, "NODE_FAIL", "10:00 10:00 10:30", "n[4-5]", gpus=1),
        row(20, "FAILED", "10:30 11:00 11:10", "n6"),
        row("30_1", "COMPLETED", "10:00 10:00 10:10", cores=1, cpu="00:10:00"),
        row("30_2", "OUT_OF_MEMORY", "10:00 10:00 10:20", cores=1, cpu="00:05:00"),
        row("30_[3-9:2%1]", "PENDING", "10:00 - -", "None assigned", cores=1),
        row(40, "RUNNING", "11:00 11:00 -", cores=1),
        row(41, "CANCELLED", "11:00 - 12:00", "None assigned", cores=1),
    )
    write(folder / "a.log", *steady("2024-03-01 06:00", 13, 30, "cpu_used=30, cpu_total=40"))
    write(
        folder / "why.jsonl",
        why("nodes-listed", "06:00", down=0),
        why("node-down", "08:10", node="n2", reason="fan"),
        why("node-up", "08:20", node="n2"),
        why("node-down", "08:10", node="other1", reason="of no job in this queue"),
        why("node-down", "10:33", node="n5", since="2024-03-01T10:30:00Z", reason="zebedee's DIMM"),
        why("nodes-unchanged", "12:00"),
    )
    readings = (("10:00", 0, "ana", 10), ("10:15", 0, "ana", 30), ("10:15", 1, "cy", 99))
    line = "2024-03-01 {}, host=n4.example, gpu={}, name=A100, users={}, util_pct={}"
    write(folder / "gpus.log", *(line.format(*r) for r in (*readings, ("10:45", 0, "ana", 99))))
    return folder


def job(id, *arguments):
    result = cli("job", id, *arguments, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out)


def test_a_finished_job(logs):
    found = job("10.batch", logs)
    [run], [listed] = found["runs"], (r for r in jobs(logs, "--list") if r["id"] == "10")
    assert (found["id"], run["hosts"]) == ("10", ["n1", "n2"])
    assert run.items() >= (listed | {"hosts": run["hosts"]}).items()
    assert [run[f"{k}_efficiency_percent"] for k in ("cpu", "memory", "time_limit")] == [25] * 3
    assert found["source"].startswith("10|ana|cpu|COMPLETED|")
    assert found["wait"]["ran"] == [{"user": "zebedee", "core_hours": 16}]
    assert [(e["hosts"], e["reason"]) for e in found["wait"]["events"]] == [("n2", "fan")]
    assert found["summary"] == [
        "Job 10 (fold) started on n[1-2] at 2024-03-01 09:00, and completed after 1 h.",
        "It waited 1 h in the queue cpu.",
        # 10, 20, 30, 40 and 50 minutes, and the 30 of job 20's second run.
        "Half of the 6 other jobs of 5-16 cores that started there within a week waited up to "
        "30 min, and 95% up to 47 min 30 s.",
        "On average meanwhile, the queue's jobs held 16 cores (the most in those weeks was 40) "
        "and the cluster was 75% full.",
        "For the nodes of that queue, the logs also show 1 outage in that time.",
        "It used 2 of its 8 cores on average, 4 GB of its 16 GB of memory and 25.0% of its limit "
        "of 4 h.",
        "Next time, for the same work, ask for 3 cores, 5 GB of memory in all and a time limit of "
        "1 h 30 min.",
    ]


def test_a_requeued_job_shows_each_run_and_the_node_that_went_down(logs):
    found = job("20", logs)
    assert [(r["state"], r["hosts"]) for r in found["runs"]] == [
        ("NODE_FAIL", ["n4", "n5"]),
        ("FAILED", ["n6"]),
    ]
    assert [(o["node"], o["since"], o["lasts"]) for o in found["outages"]] == [
        ("n5", "2024-03-01T10:30:00", True)
    ]
    said = " ".join(found["summary"])
    assert "failed after 10 min, with exit code 2." in said
    assert 'while another run of it was there. The reason given was "zebedee\'s DIMM".' in said
    assert "Next time" not in said
    first = explain(load(logs), "20", start="2024-03-01T10:00")
    assert first.gpus["node", "gpu", "mean_load_percent", "readings"].rows() == [("n4", "0", 20, 2)]


def test_a_load_that_may_be_other_peoples_says_so(logs):
    def load_said(dataset):
        found = explain(dataset, "20", start="2024-03-01T10:00")
        return next(row.used for row in found.resources if row.label == "GPUs")

    whole = load(logs)
    assert load_said(whole) == "20% load on average"
    user = explain(whole, "20").run["user"]
    assert load_said(whole.for_viewer(user)).endswith("% load over all GPUs of its nodes")


def test_its_charge_and_its_users_name(logs):
    write(Path("people.csv"), "user,name", "ana,Ana Test")
    settings = ("[organization]", 'people = "people.csv"', "[[rates]]", "core_hour = 1.5")
    write(Path("clusteruse.toml"), *settings)
    said = cli("job", 10, logs).out
    assert "Its charge is 12.00 SU." in said and "Ana Test (ana)" in said
    assert [run["charge"] for run in job(20, logs)["runs"]] == [4 * 1.5, 8 / 6 * 1.5]


def test_an_array_is_told_by_its_first_task_that_went_wrong(logs):
    found = job("30", logs)
    assert [run["id"] for run in found["runs"]] == ["30_1", "30_2", "30_[3-9:2%1]"]
    assert found["total"]["cpu_efficiency_percent"] == pytest.approx(100 * 15 / 30)
    assert found["summary"][0] == (
        "Job 30 has 6 tasks: 4 pending, 1 completed and 1 out of memory. "
        "What follows is about 30_2."
    )
    assert found["summary"][-1].startswith("Next time, ask for more memory than 16 GB.")


@pytest.mark.parametrize(
    ("id", "said"),
    [
        ("30_7", "had not started by 2024-03-01 12:00, when the logs end.\nIt had waited 2 h"),
        ("40", "was still running after 1 h"),
        ("41", "was cancelled at 2024-03-01 12:00, without having started.\nIt waited 1 h"),
        ("11", "Next time, ask for more time than 4 h."),
    ],
)
def test_jobs_that_did_not_complete(logs, id, said):
    assert said in cli("job", id, logs).out
    assert job(id, logs)["runs"][0]["cpu_efficiency_percent"] is None


def test_ids_as_each_scheduler_writes_them(tmp_path):
    ids = ("7", "70", "8[1]", "8[12]", "9.3", "6+0", "6+1", "5_4", "5_[6-9]", "run-a")
    rows = (f"{place}|@08:00|@09:00|1" for place in range(len(ids)))
    runs = load(sacct(tmp_path / "a", "JobID|Start|End|NCPUS", *rows)).runs()
    renamed = pl.col("id").replace({str(place): id for place, id in enumerate(ids)})
    runs = replace(runs, jobs=runs.jobs.with_columns(renamed))  # no one format has them all
    expected = {
        **dict.fromkeys((" 7 ", "7.0", "7.extern", "7.pbs01.org", "slurm-7.out", "Job <7>"), "7"),
        **dict.fromkeys(("8", "8[]", "8[].pbs01"), "8[12] 8[1]"),
        **dict.fromkeys(("8[1].pbs01", "8_1", "8.1"), "8[1]"),
        "9": "9.3",
        "9[3]": "9.3",
        "6": "6+0 6+1",
        "6+1": "6+1",
        "5_4.batch": "5_4",
        "5_8": "5_[6-9]",
        "5_[6-9]": "5_[6-9]",
        "run-a": "run-a",
        **dict.fromkeys(("5_5", "8[2]", "77", "", ".*", "\udcff", "9" * 5000), ""),
    }
    assert {text: " ".join(sorted(ids_of(runs, text)[1])) for text in expected} == expected


def test_an_unknown_or_ambiguous_id_is_refused(tmp_path):
    rows = (f"1|{cluster}|@08:00|@09:00|{cores}" for cluster, cores in (("a", 1), ("b", 2)))
    log = sacct(tmp_path / "a", "JobID|Cluster|Start|End|NCPUS", *rows)
    assert "no job '2' is on record; the logs run from 2024-03-01 08:00" in cli("job", 2, log).err
    assert "a, b each have a job 1; pick one with --cluster" in cli("job", 1, log).err
    [run] = job(1, log, "--cluster", "b")["runs"]
    assert (run["core_hours"], run["hosts"]) == (2, [])


def test_slurmdbd_s_reservations_and_outages_count_too(tmp_path):
    times = "|".join(events.time(hours) for hours in (0, 2, 3))
    write(tmp_path / "a", "JobID|Cluster|Submit|Start|End|NCPUS|NodeList", f"1|c|{times}|1|n1")
    lines = (events.event("events-pulled", 0, 4), events.reserved(1, 2, 1, 4))
    write(tmp_path / "b", *lines, *events.down(3.1, 4, 1, 2))
    found = job(1, tmp_path)
    assert [(e["kind"], e["hosts"]) for e in found["wait"]["events"]] == [("reservation", "n1")]
    assert found["summary"][1].endswith("03:06, 6 min after it ended. No reason is on record.")


@pytest.mark.parametrize("command", ["job 10", "job 11", "job 20", "nodes --node n[3-5]"])
@pytest.mark.parametrize("form", [(), ("--json",)])
def test_anonymizing_leaves_no_name(logs, command, form, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "a key")
    hidden = write(Path("hidden.toml"), "anonymize = true")
    assert "zebedee" in cli(*command.split(), logs, *form).out
    masked = cli(*command.split(), logs, *form, "--config", hidden)
    assert masked.code == 0
    assert not any(name in masked.out for name in ("zebedee", "fold", "ana"))


def test_a_user_who_is_not_staff_finds_only_their_own(logs):
    own = load(logs).for_viewer("ana")
    with pytest.raises(InputError, match="no job '11' of yours"):
        explain(own, "11")
    found = explain(own, "10")
    assert (found.source, found.wait.ran) == (None, None)
    assert sentences(found) == job(10, logs)["summary"]
    assert 'The reason given was "(withheld)".' in " ".join(sentences(explain(own, "20")))
