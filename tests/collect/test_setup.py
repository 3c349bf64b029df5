"""`clusteruse init` and `serve --collect`, against stand-in schedulers."""

import json
import os
import queue
import shlex
import shutil
import subprocess
import sys
import tomllib
import urllib.request
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from clusteruse.cli import GROUPS
from clusteruse.collect import background, sacctmgr, setup
from clusteruse.collect.history import History, read_status
from clusteruse.collect.running import Outcome, SchedulerError
from clusteruse.collect.stopping import Stopped
from clusteruse.web.navigation import Section
from tests.collect.test_jobs import Site, at, job
from tests.support.browser import CLUSTERUSE, serving
from tests.support.logs import cli, steady, write
from tests.support.needs import need
from tests.support.pages import opened, said

NODE = "NodeName={} CPUAlloc=0 CPUTot=8 State=IDLE Partitions=p CfgTRES=cpu=8\n"
TODAY = datetime.now(UTC).date()
# Answers `show WHAT` with the file WHAT.txt, and fails without one.
SHOW = 'echo "$@" >>{0}.calls; while [ "$1" != show ]; do shift; done; cat "{0}-$2.txt"'


class Slurm(Site):
    def __init__(self, host):
        super().__init__(host)
        for name in ("scontrol", "sacctmgr"):
            host.script(name, SHOW.format(host.folder / name))
        host.prints("squeue", "")
        self.says("scontrol-nodes", NODE.format("n1") + NODE.format("n2"))
        for name in ("event", "reservation", "user", "associations", "accounts"):
            self.says(f"sacctmgr-{name}", "")
        self.configure()

    def says(self, name, text):
        (self.host.folder / f"{name}.txt").write_text(text)

    def configure(
        self, private="none", database="none", purge="NONE", storage="slurmdbd", jobs="NONE"
    ):
        self.says(
            "scontrol-config",
            f"AccountingStorageType   = accounting_storage/{storage}\nClusterName   = c\n"
            f"PrivateData   = {private}\nSlurmUser   = slurm(64030)\n",
        )
        self.says(
            "sacctmgr-config",
            f"PrivateData  = {private}\n\nSlurmDBD configuration:\nPrivateData  = {database}\n"
            f"PurgeEventAfter  = {purge}\nPurgeResvAfter  = NONE\nPurgeJobAfter = {jobs}\n",
        )

    def history(self, day, hour=12):
        """Pull at a time in March 2024, into a folder that is set up from the 1st."""
        if read_status(self.logs) is None:
            setup.set_up(self.logs, None, date(2024, 3, 1))
        return History(self.logs, 60).pull(datetime(2024, 3, day, hour, tzinfo=UTC))

    def events(self):
        """Each line of March as its kind, the days and hours of its ends, and its other values."""
        lines = map(json.loads, (self.logs / "events-2024-03.jsonl").read_text().splitlines())
        return [
            (kind, start[8:13], end[8:13], *rest)
            for kind, _, start, end, *rest in (line.values() for line in lines)
        ]


@pytest.fixture
def here(host, monkeypatch):
    monkeypatch.setenv("PATH", str(host.bin))
    monkeypatch.chdir(host.folder)
    for name in ("SLURM_CONF", "PBS_HOME", "PBS_CONF_FILE"):
        monkeypatch.delenv(name, raising=False)
    return host


@pytest.fixture
def slurm(here):
    return Slurm(here)


@pytest.fixture
def ordinary_user(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 54_321)


def init(folder, *flags):
    return cli("init", folder, "--from", TODAY, *flags)


def test_the_settings_have_name_zone_and_size_and_are_never_overwritten(slurm):
    command = [*CLUSTERUSE, "init", "usage", "--from", str(TODAY - timedelta(days=1))]
    env = slurm.host.env | {"TZ": "Africa/Johannesburg"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    file = Path("usage/clusteruse.toml")
    assert tomllib.loads(file.read_text()) == {
        "cluster": "c",
        "timezone": "Africa/Johannesburg",
        "logs": ["."],
        "capacity": [{"cores": 16}],
    }
    assert "The history is complete" in done.stderr
    file.write_text('cluster = "Mine"\n')
    assert init("usage").code == 0
    assert file.read_text() == 'cluster = "Mine"\n'


def test_other_commands_only_mention_a_log_folders_settings(tmp_path):
    write(tmp_path / "a.log", *steady("2024-03-01", 3))
    file = write(tmp_path / "clusteruse.toml", 'cluster = "Mine"')
    passed_over, named = cli("summary", tmp_path), cli("summary", tmp_path, "--config", file)
    assert "Mine" not in passed_over.out
    assert (
        passed_over.err
        == f"clusteruse: {file} is not used; name it with --config if you trust it\n"
    )
    assert ("Mine" in named.out, named.err) == (True, "")


def test_the_newest_days_come_first_and_a_broken_pull_carries_on(slurm):
    slurm.has(*(job(day, at(day, 1), at(day, 2)) for day in range(1, 7)))
    slurm.breaks("starttime=2024-03-03", "fail")
    assert slurm.history(6).failed
    assert [day[-1] for day in slurm.asked()] == ["6", "5", "4", "3"]
    assert "(40%): jobs go back to 2024-03-04" in read_status(slurm.logs).progress
    (slurm.host.folder / "fault.json").unlink()
    assert not slurm.history(6).failed
    assert [day[-1] for day in slurm.asked()] == ["6", "3", "2", "1"]
    assert read_status(slurm.logs).progress is None
    assert len(list(slurm.logs.glob("jobs-2024-03-0?.sacct"))) == 6


def test_a_folder_that_collect_filled_is_carried_on(slurm):
    slurm.has(job(1, at(2, 1), at(2, 2)))
    slurm.pull(2, since=2)
    slurm.has(job(2, at(3, 1), at(3, 2)))  # the first has been purged
    assert not slurm.history(4).failed
    assert {day: ids[0] for day, ids in slurm.column().items()} == {"02": "1", "03": "2"}


def test_the_tree_of_accounts_keeps_those_that_slurm_drops(slurm):
    slurm.says("sacctmgr-associations", "root||\nsci|root|\nold|sci|\nold||ana\nnew|old|\n")
    slurm.says("sacctmgr-accounts", "sci|the | sciences\nold|old\nnew|two\nlines\n")
    slurm.history(3)
    slurm.says("sacctmgr-associations", "root||\nsci|root|\nnew|sci|\n")
    assert not slurm.history(4).messages
    slurm.says("sacctmgr-associations", "sacctmgr: error: out of memory\n")
    outcome = slurm.history(5)
    assert not outcome.failed and "tree of accounts is left for the next" in outcome.messages[0]
    lines = map(json.loads, (slurm.logs / "slurm-accounts.jsonl").read_text().splitlines())
    assert [(each["account"], each.get("parent"), each.get("description")) for each in lines] == [
        ("new", "sci", "two"),
        ("old", "sci", None),
        ("root", None, None),
        ("sci", "root", "the | sciences"),
    ]


def test_events_are_stored_as_slurm_means_them(slurm):
    nodes = {"down": 1, "drained": 514, "future": 6, "asleep": 4226, "dead-asleep": 4225}
    slurm.says(
        "sacctmgr-event",
        f"{at(-9)}|Unknown|cpu=2K,gres/gpu=4,mem=9G||0\n{at(2)}|{at(2, 1)}|cpu=2K||1\n"
        + "".join(f"{at(2, 2)}|{at(2, 3)}|cpu=8|{name}|{raw}\n" for name, raw in nodes.items()),
    )
    slurm.says(
        "sacctmgr-reservation",
        f"{at(2, 4)}|{at(9)}|cpu=16|n[1-2]|MAINT,IGNORE_JOBS\n{at(2)}|{at(3)}|license/x=1||\n",
    )
    slurm.history(3)
    assert slurm.events() == [
        ("cluster-size", "01T00", "03T12", 2048, 4),
        ("events-pulled", "01T00", "03T12"),
        ("controller-down", "02T00", "02T01"),
        *(("node-down", "02T02", "02T03", node, 8) for node in ("dead-asleep", "down", "drained")),
        ("node-future", "02T02", "02T03", "future", 8),
        ("reservation", "02T04", "03T12", "n[1-2]", 16, True),
    ]


def test_an_open_event_is_closed_later_and_a_purged_one_stays(slurm):
    slurm.says("sacctmgr-event", f"{at(1, 1)}|{at(1, 2)}|cpu=8|a|1\n{at(1, 3)}|Unknown|cpu=8|b|1\n")
    slurm.history(4)
    slurm.says("sacctmgr-event", f"{at(1, 3)}|{at(4, 9)}|cpu=8|b|1\n")
    slurm.history(5)
    assert slurm.events() == [
        ("events-pulled", "01T00", "05T12"),
        ("node-down", "01T01", "01T02", "a", 8),
        ("node-down", "01T03", "04T09", "b", 8),
    ]


def test_time_whose_events_may_be_purged_is_not_marked_as_pulled(slurm):
    slurm.configure(purge="2 days*")
    slurm.history(4)
    assert slurm.events() == [("events-pulled", "03T00", "04T12")]


def test_days_whose_jobs_are_purged_are_not_pulled_and_those_on_file_stay(slurm):
    slurm.configure(jobs="3 days")
    assert "the history begins on 2024-03-04" in slurm.history(6).messages[0]
    assert [day[-1] for day in slurm.asked()] == ["6", "5", "4"]
    assert slurm.history(8).messages == []
    status = read_status(slurm.logs)
    assert (status.jobs_reached, status.progress) == (date(2024, 3, 4), None)


@pytest.mark.parametrize(
    "now, first", [("2024-03-20 12", "2023-09-02"), ("2024-03-31 23", "2023-10-02")]
)
def test_slurmdbd_purges_whole_months(now, first):
    assert str(sacctmgr.Purge(6, "month").first_day(datetime.fromisoformat(now))) == first


def test_an_interrupted_init_says_how_to_carry_on(slurm, monkeypatch):
    def interrupt(_):
        raise Stopped(2)

    with monkeypatch.context() as patch:
        patch.setattr("clusteruse.collect.history.pause", interrupt)
        stopped = init("usage")
    assert (stopped.code, stopped.out) == (130, "")
    assert "Run this again" in stopped.err
    assert "crontab" in init("usage").out


def test_unreadable_events_do_not_hold_up_the_jobs(slurm):
    slurm.says("sacctmgr-event", "yesterday|Unknown|cpu=8|a|1\n")
    outcome = slurm.history(2)
    assert outcome.failed
    assert "cannot read sacctmgr's event 'yesterday|" in outcome.messages[0]
    assert read_status(slurm.logs).progress is None
    assert not list(slurm.logs.glob("events-*"))


@pytest.mark.parametrize(
    ("private", "database", "level", "hidden"),
    [
        ("jobs", "none", "None", ("queue",)),
        ("none", "accounts,events,jobs", "None", ("events", "jobs")),
        ("jobs", "jobs,reservations", "Operator", ()),
        ("usage", "users", "None", ()),
    ],
)
def test_what_slurm_keeps_private(slurm, ordinary_user, private, database, level, hidden):
    slurm.configure(private, database)
    slurm.says("sacctmgr-user", f"{level}\n")
    assert sacctmgr.access(60).hidden == hidden


def test_the_history_is_pulled_again_once_all_jobs_can_be_seen(slurm, ordinary_user):
    slurm.configure(database="jobs")
    slurm.history(2)
    assert "only its own user's jobs" in read_status(slurm.logs).warnings[0]
    slurm.says("sacctmgr-user", "Operator\n")
    slurm.has(job(1, at(1, 1), at(1, 2)))
    slurm.history(2)
    assert (read_status(slurm.logs).warnings, list(slurm.column())) == ([], ["01"])


def test_slurm_without_slurmdbd_is_only_sampled(slurm):
    slurm.configure(storage="none")
    done = init("usage")
    assert (done.code, "--jobs" in done.out) == (0, False)
    assert "no slurmdbd" in done.err


def test_nothing_is_written_without_an_answer(slurm):
    Path("scontrol-config.txt").unlink()
    done = init("usage")
    assert (done.code, Path("usage").exists()) == (1, False)
    assert done.err.startswith("clusteruse: cannot set usage up: scontrol exited with 1")


def test_a_folder_takes_no_second_cluster(slurm):
    init("usage")
    slurm.says("scontrol-config", "ClusterName = other\n")
    done = init("usage")
    assert done.code == 1
    assert "holds the cluster 'c', and this host is on 'other'" in done.err


@pytest.fixture
def pbs(here, monkeypatch):
    here.prints("pbsnodes", "n1\n     state = free\n     resources_available.ncpus = 12\n")
    server = "Server: head.example.org\n    query_other_jobs = False\n    managers = root@head"
    here.script("qstat", f'[ "$1" = -Bf ] && echo "{server}"; exit 0')
    conf = write(here.folder / "pbs.conf", f"PBS_HOME={here.folder}/spool")
    monkeypatch.setenv("PBS_CONF_FILE", str(conf))
    monkeypatch.setattr(setup, "_PBS_HOMES", ())
    return write(here.folder / "spool/server_priv/accounting/20240301").parent


def test_pbs_accounting_is_found(pbs):
    assert init("usage").code == 0
    written = tomllib.loads(Path("usage/clusteruse.toml").read_text())
    assert (written["cluster"], written["logs"]) == ("head", [".", str(pbs)])
    assert written["capacity"] == [{"cores": 12}]


def test_pbs_says_what_permission_is_lacking(pbs, ordinary_user, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", refuse)
        refused = init("usage").err
    assert f"54321 may not read {pbs}. Root can allow it with `setfacl" in refused
    assert "may see only its own user's jobs" in refused
    assert f"add {pbs} to `logs`" in init("usage").err


def test_the_units_verify_and_the_cron_lines_run(slurm, monkeypatch):
    analyze = shutil.which("systemd-analyze", path=os.defpath)
    need(analyze, "systemd-analyze")
    folder = Path('my "50%" $HOME').absolute()
    *_, system, user, cron = init(folder).out.split("\n\n# ")
    for unit in (system, user):
        file = write(Path("checked.service").absolute(), f"# {unit}")
        done = subprocess.run([analyze, "verify", file], capture_output=True, text=True)
        assert (done.returncode, file.name in done.stderr) == (0, False), done.stderr
        assert rf'serve "{folder.parent}/my \"50%%\" $$HOME" --collect' in unit
    _, path, *entries = cron.splitlines()
    assert path == f"PATH={slurm.host.bin}:/usr/bin:/bin"
    slurm.asked()
    for entry in entries:
        command = entry.split(" ", 5)[5].replace(r"\%", "%")
        assert Path(shlex.split(command)[0]).parent == Path(sys.executable).parent
        subprocess.run(["/bin/sh", "-c", command], env=slurm.host.env, check=True)
    assert (len(list(folder.glob("*.log"))), str(TODAY) in slurm.asked()) == (1, True)


@pytest.mark.slow
def test_it_serves_while_the_scheduler_hangs_and_stops_its_commands(slurm):
    init("usage")
    os.mkfifo("started")
    slurm.host.script("scontrol", "echo $$ >started; exec sleep 600")
    with serving([*CLUSTERUSE, "serve", "usage", "--collect"], env=slurm.host.env) as url:
        hung = Path("started").read_text().split()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(url).status == 200
    assert hung
    assert [pid for pid in hung if Path("/proc", pid).exists()] == []


def test_a_failure_is_told_once_and_tried_again(monkeypatch):
    times = [datetime(2024, 3, 1) + timedelta(minutes=5 * n) for n in range(16)]
    monkeypatch.setattr(background, "sample_times", lambda *_: iter(times))
    told, ran = [], queue.SimpleQueue()

    def pull(time):
        ran.put(f"{time:%H:%M}")
        if time == times[2]:
            raise SchedulerError("unforeseen")
        return Outcome(failed=True, messages=["down"]) if time < times[2] else Outcome()

    with background.collecting([background.Task("pull", pull, 3600)], None, told.append):
        seen = [ran.get(timeout=60) for _ in range(5)]
    assert seen == ["00:00", "00:05", "00:10", "00:15", "01:15"]
    assert told == [
        "pull: down",
        "pull: internal error: SchedulerError('unforeseen')",
        "pull works again",
    ]


@pytest.mark.parametrize("arguments", [["--collect"], ["a", "b", "--collect"]])
def test_collect_needs_one_folder(here, arguments):
    done = cli("serve", *arguments)
    assert (done.code, "needs one folder" in done.err) == (2, True)


@pytest.mark.slow
def test_the_demo_and_an_empty_page_offer_the_command_only_beside_a_scheduler(here):
    Path("empty").mkdir()
    offer = "clusteruse serve ~/usage --collect"
    assert [offer in said(page) for page in (opened(), opened("empty"))] == [False, False]
    Slurm(here)
    assert [offer in said(page) for page in (opened(), opened("empty"))] == [True, True]


def test_help_groups_commands_as_the_navigation_does():
    assert list(GROUPS)[1:-1] == list(Section)
    profiles = cli("--help").out.split("Profiles:\n")[1].split("\n\n")[0]
    assert [line.split()[0] for line in profiles.splitlines()] == ["pilots", "ranks"]
