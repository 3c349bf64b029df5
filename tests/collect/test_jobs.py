"""`clusteruse collect --jobs`, against a stand-in sacct."""

import fcntl
import json
import resource
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import pytest

from clusteruse.collect.jobs import Progress, pull_jobs
from tests.collect import stand_in_sacct
from tests.support.browser import CLUSTERUSE
from tests.support.needs import stored_by_release

HOUR, DAY = 3600, 86_400
MARCH_1 = 1_709_251_200  # 2024-03-01 00:00 UTC


def at(day, hour=0):
    return MARCH_1 + (day - 1) * DAY + hour * HOUR


def job(number, start, end, state="COMPLETED", **fields):
    submit = fields.get("Submit") or start - 60
    steps = [{"JobName": "batch", "Start": start, "End": end}] if start else []
    times = {"Submit": submit, "Eligible": submit, "Start": start, "End": end}
    names = {"JobID": number, "JobIDRaw": number, "Cluster": "c", "JobName": "run"}
    return names | times | {"State": state, "steps": steps} | fields


def rows_of(file):
    rows = []
    for line in file.read_text().splitlines():
        if line.startswith("JobID|"):
            header = line.split("|")
        else:
            rows.append(dict(zip(header, line.split("|", len(header) - 1), strict=True)))
    return rows


class Site:
    """A host with the stand-in, and the folder that is collected into."""

    def __init__(self, host):
        self.host, self.logs = host, host.logs
        host.script("sacct", f"exec '{sys.executable}' -SE '{stand_in_sacct.__file__}' \"$@\"")
        self.has()

    def has(self, *jobs):
        (self.host.folder / "jobs.json").write_text(json.dumps(jobs))
        (self.host.folder / "fault.json").unlink(missing_ok=True)

    def breaks(self, when, fault):
        (self.host.folder / "fault.json").write_text(json.dumps([when, fault]))

    def pull(self, today, since=None, timeout=60):
        """On a day of March 2024."""
        first = since and date(2024, 3, since)
        return pull_jobs(self.logs, date(2024, 3, today), since=first, timeout=timeout)

    def asked(self):
        """The days asked for since this was last called."""
        calls = self.host.folder / "calls"
        days = calls.read_text().splitlines()
        calls.unlink()
        return [day for day in days if day != "by id"]

    def column(self, name="JobID"):
        """For each file, by the end of its name. None is for a row without that field."""
        return {
            file.stem.removeprefix("jobs-").removeprefix("2024-03-"): [
                row.get(name) for row in rows_of(file)
            ]
            for file in self.logs.glob("*.sacct")
        }

    def lacks(self, *fields):
        (self.host.folder / "lacking").write_text(" ".join(fields))

    def report(self, *options):
        command = [*CLUSTERUSE, "jobs", self.logs, "--json", *options]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    def ids(self):
        return {name: [i for i in ids if "." not in i] for name, ids in self.column().items()}

    def stamps(self):
        return {f: (f.stat().st_ino, f.stat().st_mtime_ns) for f in self.logs.rglob("*.*")}


@pytest.fixture
def site(host, monkeypatch):
    monkeypatch.chdir(host.folder)
    monkeypatch.setenv("PATH", str(host.bin))
    monkeypatch.setenv("TZ", "XXX-13")
    monkeypatch.setenv("SACCT_FORMAT", "JobID")
    monkeypatch.setenv("SLURM_CLUSTERS", "other")
    monkeypatch.setenv("SLURM_TIME_FORMAT", "relative")
    return Site(host)


def test_a_run_is_filed_once_under_the_day_it_ended(site):
    site.has(
        job(1, at(1, 5), at(1, 6)),
        job(2, at(1, 5), at(4, 1)),
        job(3, at(1, 23), at(2)),
        job(4, at(1, 1), at(1, 2), "REQUEUED"),
        job(4, at(1, 3), at(1, 4)),
        job(5, None, at(4, 2), "CANCELLED by 7", Submit=at(1, 9), Eligible=None),  # while held
    )
    assert site.pull(5, since=1).line == "jobs since 2024-03-01: 6 newly finished, 0 unfinished"
    assert site.ids() == {"01": ["4", "4", "1"], "02": ["3"], "04": ["2", "5"]}


def test_a_second_pull_touches_nothing(site):
    jobs = [job(1, at(1, 5), at(1, 6)), job(2, at(1, 5), at(1, 7)), job(3, at(1), None, "RUNNING")]
    site.has(*jobs)
    site.pull(2, since=1)
    before = site.stamps()
    site.has(*reversed(jobs))
    assert site.pull(2).line == "jobs since 2024-03-01: 0 newly finished, 1 unfinished"
    assert site.stamps() == before


def test_unfinished_jobs_show_until_a_later_pull_finishes_them(site):
    waiting = job(2, None, None, "PENDING", JobID="2_[1-2]", Submit=at(1, 3))
    site.has(job(1, at(1, 2), None, "RUNNING"), waiting)
    site.pull(1, since=1)
    assert site.ids() == {"unfinished": ["1", "2_[1-2]"]}
    tasks = [job(n, at(2), at(2, 1), JobID=f"2_{4 - n}", Submit=at(1, 3)) for n in (2, 3)]
    site.has(job(1, at(1, 2), at(3, 2)), *tasks)
    site.pull(6)
    assert site.ids() == {"02": ["2_2", "2_1"], "03": ["1"]}


@pytest.mark.parametrize("end", [at(2, 5), at(3, 5), None])
def test_a_job_of_several_days_has_the_steps_of_its_first_day(site, end):
    steps = [{"JobName": "0", "Start": at(1, 2), "End": at(1, 3)}]
    site.has(job(1, at(1, 2), end, steps=steps))
    site.pull(3, since=1)
    assert list(site.column().values()) == [["1", "1.0"]]


def test_a_runaway_that_is_ended_long_ago_is_found(site):
    site.has(job(1, at(1, 2), None, "RUNNING"))
    site.pull(20, since=20)
    site.has(job(1, at(1, 2), at(1, 2)))
    site.pull(20)
    assert site.ids() == {"01": ["1"]}


def test_nothing_that_slurmdbd_has_purged_is_lost(site):
    second = job(2, at(1, 5), at(1, 6), TotalCPU="10:00")
    site.has(job(1, at(1, 1), at(1, 2), TotalCPU="1:00"), second, job(3, at(1), None, "RUNNING"))
    site.pull(2, since=1)
    before = site.column("TotalCPU")
    site.has(second | {"steps": [], "TotalCPU": "00:00"})
    assert not site.pull(3, since=1).failed
    assert site.ids() == {"01": ["1", "2"], "unfinished": ["3"]}
    assert site.column("TotalCPU") == before


PURGED_LATER = {
    "NodeList": "n[1-2]",
    "ReqTRES": "cpu=4,node=2",
    "ConsumedEnergyRaw": "3600",
    "Reservation": "course",
    "WCKey": "*bio",
    "Reason": "Priority",
    "Suspended": "00:01:00",
    "DerivedExitCode": "1:0",
}


def test_fields_that_could_never_be_had_again_are_kept(site):
    site.has(job(1, at(1, 1), at(1, 2), **PURGED_LATER))
    site.pull(1, since=1)
    assert rows_of(site.logs / "jobs-2024-03-01.sacct")[0].items() >= PURGED_LATER.items()


def test_a_slurm_that_lacks_fields_gives_the_others(site):
    site.has(job(1, at(1, 1), at(1, 2), **PURGED_LATER))
    site.lacks("Reason", "Flags")
    assert site.pull(3, since=1).line.endswith("This Slurm does not record Reason, Flags")
    assert (site.column("Reason")["01"][0], site.column("WCKey")["01"][0]) == (None, "*bio")
    assert len(site.asked()) == 3 + 2  # each is refused once, not on each day
    site.lacks("Start")
    assert 'Invalid field requested: "Start"' in site.pull(3).messages[0]


@pytest.mark.slow
def test_older_files_are_filled_in_and_keep_what_was_purged(site):
    whole, stepless, purged = (
        job(n, at(1, n), at(1, n + 1), NCPUS=n, TotalCPU="10:00", **PURGED_LATER) for n in (1, 2, 4)
    )
    site.has(whole, stepless, purged)
    site.lacks(*PURGED_LATER)
    site.pull(9, since=1)
    site.has(whole, stepless | {"steps": [], "TotalCPU": "00:00"})
    site.lacks()
    for _ in range(2):
        assert ": 0 newly finished" in site.pull(9, since=1).line
        rows = rows_of(site.logs / "jobs-2024-03-01.sacct")
        assert sorted((r["JobID"], r["TotalCPU"], r.get("NodeList")) for r in rows) == [
            *[("1", "10:00", "n[1-2]"), ("1.batch", "", "")],
            *[("2", "10:00", "n[1-2]"), ("2.batch", "", "")],
            *[("4", "10:00", None), ("4.batch", "", None)],
        ]
    found = site.report()
    assert (found["jobs"], found["core_hours"]) == (3, 1 + 2 + 4)

    site.lacks("NodeList")
    site.pull(9, since=1)
    assert site.column("NodeList")["01"].count("n[1-2]") == 2


@pytest.mark.slow
def test_a_pull_carries_on_in_a_folder_that_a_release_wrote(site):
    released = stored_by_release("0dd5e94/slurm")
    shutil.copytree(released, site.logs, copy_function=shutil.copyfile)
    old = rows_of(released / "jobs-2026-12-26.sacct")
    times = {name: int(old[0][name]) for name in ("Submit", "Eligible", "Start", "End")}
    step = old[1] | times
    site.has(old[0] | times | {"NodeList": "n1", "steps": [step]})
    outcome = pull_jobs(site.logs, date(2026, 12, 27), since=None, timeout=60)
    assert outcome.line == "jobs since 2026-12-24: 0 newly finished, 0 unfinished"
    now = {row["JobID"]: row for row in rows_of(site.logs / "jobs-2026-12-26.sacct")}
    assert (len(now), now["1"]["NodeList"]) == (len(old), "n1")
    assert all(now[row["JobID"]].items() >= row.items() for row in old)
    assert site.report()["core_hours"] * 3600 == pytest.approx(604 + 946, abs=0.5)  # sreport's


@pytest.mark.parametrize("submit", [at(1), at(1, 2)])
def test_each_size_of_a_resized_job_is_kept(site, submit):
    site.has(job(1, at(1), None, "RUNNING", Submit=at(1), NCPUS=16))
    site.pull(1, since=1)
    site.has(
        job(1, at(1), at(1, 2), "RESIZING", Submit=at(1), NCPUS=16),
        job(1, at(1, 2), at(1, 3), Submit=submit, NCPUS=8),
    )
    site.pull(2)
    assert site.ids() == {"01": ["1", "1"]}
    assert sorted(site.column("NCPUS")["01"]) == ["", "", "16", "8"]


def test_a_running_job_is_on_file_as_of_the_last_pull(site):
    for elapsed in ("65", "107"):
        site.has(job(1, at(1), None, "RUNNING", ElapsedRaw=elapsed))
        site.pull(1, since=1)
        assert site.column("ElapsedRaw")["unfinished"][0] == elapsed


@pytest.mark.slow
def test_text_in_any_field_leaves_the_others_in_their_places(site):
    texts = {"WCKey": "a|b\nc\n", "Reservation": "r|1", "JobName": "x|y\nz"}
    site.has(job(1, at(1, 1), at(1, 2), NCPUS=2, **PURGED_LATER | texts))
    for _ in range(2):
        site.pull(1, since=1)
        row = rows_of(site.logs / "jobs-2024-03-01.sacct")[0]
        assert [row[name] for name in (*texts, "NodeList")] == [
            "a%7Cb c ",
            "r%7C1",
            "x|y z",
            "n[1-2]",
        ]
    assert [(row["name"], row["core_hours"]) for row in site.report("--list")] == [("x|y z", 2)]


@pytest.mark.slow
def test_records_that_arrive_after_a_long_outage_of_slurmdbd(site):
    site.pull(2, since=1)
    site.pull(9)  # it is back, but the controller has yet to hand over its backlog
    site.has(job(1, at(3, 1), at(3, 2)))
    site.pull(10)
    assert site.ids() == {"03": ["1"]}


@pytest.mark.parametrize(
    ("pulls", "resume"),
    [
        ((1, 2, 3, 4, 5), 3),
        ((1, 2, 9), 1),
        ((1, 2, 9, 10), 2),
        ((1, 2, 9, 10, 11), 9),
        ((1, 30), 16),
    ],
)
def test_how_long_days_are_read_again(pulls, resume):
    progress = Progress(date(2024, 3, 1))
    for today in pulls:
        for day in range(progress.resume.day, today + 1):
            progress = progress.after_reading(date(2024, 3, day), date(2024, 3, today))
    assert progress.resume == date(2024, 3, resume)


def test_a_later_from_leaves_no_hole(site):
    site.pull(1, since=1)
    site.has(job(1, at(2, 1), at(2, 2)))
    site.pull(6, since=5)
    assert site.ids() == {"02": ["1"]}


@pytest.mark.slow
@pytest.mark.parametrize("note", [None, "", "\xff", '{"resume": "2031-01-01"}'])
def test_without_a_sound_note_the_files_say_where_to_resume(site, note):
    site.has(job(1, at(4, 1), at(4, 2)))
    site.pull(4, since=4)
    site.asked()
    shutil.rmtree(site.logs / ".clusteruse")
    if note is not None:
        (site.logs / ".clusteruse").mkdir()
        (site.logs / ".clusteruse" / "jobs.json").write_bytes(note.encode("latin-1"))
    site.pull(5)
    assert site.asked() == [f"2024-03-0{day}" for day in (2, 3, 4, 5)]


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "why"), [("fail", "Connection refused"), ("hang", "timed out")])
def test_a_failed_day_is_where_the_next_pull_begins(site, fault, why):
    site.has(*(jobs := [job(day, at(day, 1), at(day, 2)) for day in (1, 2, 3)]))
    site.breaks("starttime=2024-03-02", fault)
    outcome = site.pull(6, since=1, timeout=3)
    assert (outcome.failed, outcome.line, site.ids()) == (True, "", {"01": ["1"]})
    assert why in outcome.messages[0]
    site.has(*jobs)
    assert site.pull(6).line == "jobs since 2024-03-02: 2 newly finished, 0 unfinished"


@pytest.mark.parametrize(
    ("script", "why"),
    [("true", "not the expected header"), ("printf JobID", "middle of a line"), ("echo a", "'a'")],
)
def test_unreadable_output(site, script, why):
    site.host.script("sacct", script)
    assert why in site.pull(1, since=1).messages[0]


def test_a_name_cannot_pose_as_a_row(site):
    site.has(job(1, at(1, 1), at(1, 2)))
    site.pull(1, since=1)
    row = (site.logs / "jobs-2024-03-01.sacct").read_text().splitlines()[1].replace("1|1|", "9|9|")
    site.has(job(2, at(1, 3), at(1, 4), JobName=f"a|b\r\n{row}\n"))
    for _ in range(2):
        site.pull(1)
        assert site.column("JobName") == {"01": ["run", "batch", f"a|b  {row} ", "batch"]}


def test_a_file_of_other_content_is_left_alone(site):
    site.logs.mkdir(parents=True)
    (file := site.logs / "jobs-2024-03-01.sacct").write_text("JobID|User\n7|ana\n")
    site.has(job(1, at(1, 1), at(1, 2)))
    assert "give it another name" in site.pull(1).messages[0]
    assert file.read_text() == "JobID|User\n7|ana\n"


def test_a_pull_waits_only_so_long_for_another(site):
    site.pull(1, since=1)
    with open(site.logs / ".clusteruse" / "jobs.lock") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        assert "keeps it locked" in site.pull(1, timeout=0.1).messages[0]


# The rest run the command, by the real clock.


def days_ago(days):
    return datetime.now(UTC).date() - timedelta(days=days)


def job_days_ago(number, days):
    noon = int(datetime.fromisoformat(f"{days_ago(days)}T12:00Z").timestamp())
    return job(number, noon, noon + HOUR)


def all_ids(site):
    return sorted(id for ids in site.ids().values() for id in ids)


@pytest.mark.slow
def test_a_first_run_says_how_far_back_it_went(site):
    site.has(job_days_ago(1, 32), job_days_ago(2, 29))
    done = site.host.collect("--jobs")
    assert (done.returncode, done.stderr, all_ids(site)) == (0, "", ["2"])
    assert "goes back 30 days" in done.stdout
    assert site.host.logged() == ""


def test_from_is_a_day_in_the_users_zone(site):
    site.host.collect("--jobs", "--from", days_ago(2), "--timezone", "Asia/Tokyo")
    assert site.asked()[0] == str(days_ago(3))


@pytest.mark.slow
def test_a_killed_pull_is_carried_on(site):
    site.has(*(jobs := [job_days_ago(n, n) for n in (3, 4, 5)]))
    site.breaks(f"starttime={days_ago(4)}", "kill")
    assert site.host.collect("--jobs", "--from", days_ago(5)).returncode == -9
    (site.logs / ".clusteruse" / "half.part").write_text("JobID|")
    site.has(*jobs)
    assert site.host.collect("--jobs").returncode == 0
    assert all_ids(site) == ["3", "4", "5"]
    assert not list(site.logs.rglob("*.part"))


@pytest.mark.slow
def test_a_full_disk_spoils_nothing(site):
    site.has(job_days_ago(1, 1))
    site.host.collect("--jobs", "--from", days_ago(1))
    site.has(*(job_days_ago(n, 1) for n in range(1, 10)))
    site.host.env["PYTHONDONTWRITEBYTECODE"] = "1"
    done = site.host.collect(
        "--jobs", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))
    )
    assert (done.returncode, done.stdout, all_ids(site)) == (1, "", ["1"])
    assert done.stderr == "clusteruse: cannot write in log/clusteruse: File too large\n"
    assert not list(site.logs.rglob("*.part"))
    assert "8 newly finished" in site.host.collect("--jobs").stdout


@pytest.mark.slow
def test_collectors_at_once_take_turns(site):
    site.has(*(job_days_ago(n, n) for n in (1, 2, 3)))
    processes = [site.host.start("--jobs", "--from", days_ago(3)) for _ in range(3)]
    added = [process.communicate(timeout=120)[0].split()[3] for process in processes]
    assert (sorted(added), all_ids(site)) == (["0", "0", "3"], ["1", "2", "3"])


@pytest.mark.slow
def test_every_carries_on_past_a_failure_and_goes_back_only_once(site):
    site.breaks("", "fail")
    process = site.host.start("--jobs", "--every", "1s", "--from", days_ago(6), "--timezone", "UTC")
    assert "Connection refused" in process.stderr.readline()
    site.breaks("never", "fail")
    first, second = (process.stdout.readline().split()[2] for _ in range(2))
    process.terminate()
    assert process.wait(60) == 0
    assert (first, second) == (f"{days_ago(6)}:", f"{days_ago(2)}:")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (("--from", "2024-03-01"), "--from needs --jobs"),
        (("--jobs", "--from", "March"), "'March' is not a date"),
        (("--jobs", "--from", "2999-01-01"), "and today"),
        (("--jobs", "--from", "0001-01-01"), "and today"),
        (("--jobs", "--scheduler", "pbs"), "--jobs is for Slurm"),
        (("--jobs",), "sacct, which is not on PATH"),
    ],
)
def test_usage_errors(host, arguments, why):
    done = host.collect(*arguments)
    [message] = done.stderr.splitlines()
    assert (done.returncode, done.stdout, host.logs.exists()) == (2, "", False)
    assert why in message
