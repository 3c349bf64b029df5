"""The rules of waste, and what followed a notice."""

import re
from datetime import timedelta

import msgspec
import pytest

from clusteruse.notice_settings import Notices
from clusteruse.questions.waste.rules import RULES
from clusteruse.settings import load_settings
from tests.support.accounting import sacct
from tests.support.logs import cli, write
from tests.support.needs import ROOT
from tests.support.waste import FIRST, job, notices, site, told, wasted

HUNGRY = {"cores": 2, "gb": 200, "used_gb": 10}
SLOW = {"hours": 1, "limit": 48}
THIN = {"cores": 16, "nodes": 8}


def test_each_habit_is_found_under_one_rule_with_what_to_ask_for(tmp_path):
    jobs = [job("idle", busy=0, id=9001), job("serial", busy=1), job("few", 100, busy=10)]
    jobs += [job("hungry", **HUNGRY | {"used_gb": used}) for used in (10, 10, 20)]
    jobs += [job("slow", **SLOW | {"hours": hours}) for hours in (1, 1, 1, 1, 2)]
    config = site(tmp_path, [*jobs, job("thin", **THIN)])
    assert wasted(config) == {
        "idle": {"unused_cores": 320},
        "serial": {"serial_job": 310},
        "few": {"underused_cores": 900},
        "hungry": {"excess_memory": 1900 + 1900 + 1800},
        "slow": {"excess_time": 32 * (4 * 47 + 46)},
        "thin": {"thin_spread": 70},
    }
    texts = {n["user"]: n["findings"][0]["worst"][0]["text"] for n in notices(config)["notices"]}
    assert (
        texts["idle"] == "Job 9001 (fit, 1 Mar 2024) held 32 cores for 10 h, and computed for 0 s"
    )
    assert texts["few"].endswith("kept 10 of them busy; try 13 cores")
    assert texts["thin"].endswith("spread 16 cores over 8 nodes; try 1 node")
    # Enough for the largest of the jobs with that request.
    assert texts["hungry"].endswith(
        "asked for 200 GB, and used 10 GB at its peak; try 25 GB in all"
    )
    assert texts["slow"].endswith("asked for 2 d, and ran for 1 h; try 3 h")


def test_nobody_is_told_on_a_doubt_or_for_a_trifle(tmp_path):
    jobs = [
        job("killed", busy=0, state="TIMEOUT"),
        job("brief", 4000, 0.5, busy=0, queue="big"),
        job("trifle", 8, busy=1),
        job("threads", 200, busy=100, queue="big"),
        job("gpu", busy=1, gpus=4),
        job("ssh", 512, busy=63, nodes=8),
        job("unmeasured", busy=0, queue="other"),
        job("old", busy=1, day=-40),
        *(job("mostly_good", busy=1), job("mostly_good", hours=100, day=-5)),
        *(job("whole_node", 64, gb=256, used_gb=2) for _ in range(3)),
        *(job("peaks", **HUNGRY | {"used_gb": used}) for used in (10, 10, 10, 190)),
        *(job("no_memory", **HUNGRY | {"used_gb": 0}) for _ in range(3)),
        *(job("varies", **SLOW | {"hours": hours}, day=-2) for hours in (1, 1, 1, 1, 1, 40)),
        *(job("twice", **SLOW) for _ in range(2)),
        job("needs_nodes", **THIN, gb=2000, used_gb=1500),
        job("small_nodes", **THIN, queue="small"),
        job("tasks", **THIN, gb=0, busy=0, day=-3),
    ]
    assert wasted(site(tmp_path, jobs)) == {}


def test_rules_that_the_logs_cannot_feed_are_named(tmp_path):
    log = sacct(
        tmp_path / "jobs.txt",
        "JobID|User|State|Start|End|NCPUS",
        "1|ana|COMPLETED|@01:00|@20:00|64",
    )
    result = cli("notices", log)
    assert "No rule can be applied" in result.out and "look for: unused cores, serial" in result.out


@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ("exempt = {users = 'ana', qos = ['high']}", {"ben"}),
        ("exempt.accounts = ['college']", {"ana", "cai"}),
        ("serial_job.exempt.queues = ['cpu']\nexcess_time.exempt.users = ['ben']", {"ben"}),
        ("serial_job.enabled = false", set()),
        ("serial_job.hours = 400", {"cai"}),
        ("serial_job.states = ['timeout']", {"dee"}),
    ],
)
def test_thresholds_and_exemptions(tmp_path, settings, left):
    jobs = [job("ana", busy=1), job("ben", busy=1, account="geo", queue="long")]
    jobs += [job("cai", 64, busy=1, qos="high"), job("dee", busy=1, state="TIMEOUT")]
    write(tmp_path / "accounts.csv", "account,parent", "college,", "geo,college")
    config = site(tmp_path, jobs, 'organization.accounts = "accounts.csv"', "[notices]", settings)
    assert set(wasted(config)) == left


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("[notices]\ncooldown_days = 0", "line 5: notices cooldown_days: Expected `int` >= 1"),
        ("[notices.serial]", "unknown field `serial`.*serial_job"),
        ("[notices.serial_job]\npercent = 120", "notices serial_job: Expected `float` <= 100"),
    ],
)
def test_bad_settings_are_named(tmp_path, settings, said):
    result = cli("notices", "--config", site(tmp_path, [], settings))
    assert result.code == 2 and re.search(said, result.err), result.err


def readings(folder):
    """For 30 hours, ana and ben each hold an idle GPU, and cai one that works every other poll."""
    lines = [
        f"{FIRST + timedelta(minutes=30 * poll):%Y-%m-%d %H:%M}, host=g1.test, gpu={gpu}, "
        f"users={user}, util_pct={90 * (user == 'cai' and poll % 2)}"
        for poll in range(61)
        for gpu, user in enumerate(("ana", "ben", "cai"))
    ]
    return write(folder / "logs" / "gpus.log", *lines)


def test_idle_gpus_lead_to_their_job_and_obey_its_exemption(tmp_path):
    held = {"hours": 30, "gpus": 1, "hosts": "g[1-2]"}
    jobs = [job("ana", id=9002, **held), job("ben", queue="serving", **held), job("cai", **held)]
    log, config = readings(tmp_path), site(tmp_path, jobs, "notices.exempt.queues = 'serving'")
    (notice,) = notices(config)["notices"]
    (finding,) = notice["findings"]
    assert (notice["user"], finding["rule"], finding["wasted"]) == ("ana", "idle_gpus", 30)
    assert (
        "Job 9002 (fit, 2 Mar 2024) held GPU 0 on g1.test with next to no load" in notice["message"]
    )
    assert wasted(config, log) == {"ana": {"idle_gpus": 30}, "ben": {"idle_gpus": 30}}


def test_whether_waste_fell(tmp_path):
    users = ("mended", "same", "worse", "left")
    jobs = [each for user in users for each in (job(user, busy=1, day=-12), job(user, day=-12))]
    jobs += [job("mended"), job("same", busy=1), job("same"), job("worse", busy=1)]
    jobs += [job("mended", hours=48, busy=1, day=-11)]  # it ended after the message
    record = [told(user, -10) for user in (*users, "purged")]
    write(tmp_path / "clusteruse-notices.jsonl", *record, told("doubt", -10, "sending"))
    keys = ("before_percent", "after_percent", "outcome")
    followed = notices(site(tmp_path, jobs))["follow_ups"]
    half = 100 * 310 / 640
    assert {each["user"]: tuple(map(each.get, keys)) for each in followed} == {
        "mended": (half, 0, "fell"),
        "same": (half, half, "same"),
        "worse": (half, 2 * half, "rose"),
        "left": (half, None, "too_early"),
        "purged": (None, None, "unknown"),
    }


def test_after_the_cooldown_only_newer_jobs_count(tmp_path):
    jobs = [job(user, busy=1, day=-12) for user in ("ana", "ben", "cai")] + [job("ben", 64, busy=1)]
    record = told("ana", -10), told("ben", -10), told("cai", -10, "refused")
    write(tmp_path / "clusteruse-notices.jsonl", *record)
    assert wasted(site(tmp_path, jobs)) == {"ben": {"serial_job": 630}, "cai": {"serial_job": 310}}


def test_a_message_about_one_cluster_leaves_the_others_jobs_to_be_told(tmp_path):
    for name in "ab":
        site(tmp_path / name, [job("ana", busy=1, day=-12)])
    write(tmp_path / "clusteruse-notices.jsonl", told("ana", -10, cluster="a"))
    tables = (f"[[clusters]]\nname = '{name}'\nlogs = '{name}/logs'" for name in "ab")
    config = write(tmp_path / "clusteruse.toml", "timezone = 'UTC'", *tables)
    assert wasted(config, "--cluster", "a") == {}
    (notice,) = notices(config, "--cluster", "b")["notices"]
    assert notice["subject"] == "Your jobs on b could ask for less"


def test_the_docs_give_each_default_and_examples_that_load(tmp_path):
    page = (ROOT / "docs/reference/waste.md").read_text()
    for key in RULES:
        limits = msgspec.structs.asdict(getattr(Notices(), key))
        cells = (
            f"{limits[n]:,}" if n in limits else "–"
            for n in ("percent", "minutes", "hours", "jobs")
        )
        assert f"| `{key}` | {' | '.join(cells)} |" in re.sub(r" \w+-hours \|", " |", page)
    for example in re.findall("```toml\n(.*?)```", page, re.DOTALL):
        load_settings(config=write(tmp_path / "example.toml", example))
