"""Replays of accounting, through `clusteruse plan`."""

import subprocess
import threading

import pytest

from clusteruse.errors import InputError
from clusteruse.query import Query
from clusteruse.questions.planning import easy, whatif, workers
from clusteruse.questions.planning.model import Amount
from clusteruse.questions.planning.subject import subject_of
from tests.support.logs import cli, load, query, steady, write
from tests.support.needs import real_data
from tests.support.planning import HOUR, Job, pairs, plan, write_jobs


def mean_hours(found, *cases):
    return [found[case]["wait_mean_s"] / HOUR for case in cases or ("replay", "scenario")]


def settings(folder, text):
    return "--config", write(folder / "settings" / "clusteruse.toml", text)


def test_plain_easy_gives_the_published_wait_of_the_kth_trace():
    found = plan(real_data("traces/kth-sp2.swf.gz"), "--model", "easy", "--add-cores", "25")
    assert found["replay"]["wait_mean_s"] / 60 == pytest.approx(114.2, rel=0.02)
    assert found["scenario"]["wait_mean_s"] / 60 == pytest.approx(35.6, rel=0.02)
    assert found["recorded"]["wait_mean_s"] / 60 == pytest.approx(255, rel=0.002)
    assert (found["agreement"], found["fit"], found["scarce"]) == ("unlike", None, ["cores"])


def test_a_scenario_is_a_change_against_the_replay(tmp_path):
    log = write_jobs(tmp_path / "a", pairs(50))
    found = plan(log, "--cores", 4, "--add-cores", "100%")
    assert mean_hours(found, "recorded", "replay", "scenario") == [4, 4, 0]
    assert found["replay"] == {
        "wait_mean_s": 4 * HOUR,
        "wait_median_s": 4 * HOUR,
        "wait_p95_s": 8 * HOUR,
        "jobs": 100,
        "cores": 4,
        "gpus": None,
        "overloaded": False,
    }
    assert found["scenario"]["change_percent"]["wait_mean_s"] == -100
    assert (found["agreement"], found["scenario"]["cores"]) == ("close", 8)
    said = " ".join(cli("plan", log, "--cores", 4, "--add-cores", 4).out.split())
    assert "With 4 more cores, the replay’s mean wait falls by 100%." in said
    assert "holds demand fixed" in said


def test_a_replay_that_is_unlike_the_records_concludes_nothing(tmp_path):
    out = cli("plan", write_jobs(tmp_path / "a", pairs(50)), "--cores", 8, "--add-cores", 8).out
    assert "too unlike to conclude anything" in " ".join(out.split())
    assert "With 8 more" not in " ".join(out.split())


def test_less_capacity_keeps_every_job_and_says_when_the_work_cannot_fit(tmp_path):
    found = plan(write_jobs(tmp_path / "a", pairs(2)), "--cores", 4, "--add-cores", "-50%")
    # Each takes 16 hours on 2 cores, so they start at 0, 16, 32 and 48.
    assert mean_hours(found, "scenario") == [(0 + 16 + 8 + 24) / 4]
    assert found["scenario"]["overloaded"]
    assert "4 jobs too large" in found["notes"][-1]


def test_cores_and_gpus_both_constrain(tmp_path):
    log = write_jobs(tmp_path / "a", pairs(2, gpus=1))
    roomy = settings(tmp_path, "[[capacity]]\ncores = 8\ngpus = 1")
    assert mean_hours(plan(log, *roomy, "--add-cores", 100)) == [4, 4]
    assert mean_hours(plan(log, *roomy, "--add-gpus", 1)) == [4, 0]
    assert mean_hours(plan(log, *roomy, "--add-gpus", 1, "--add-cores", -1)) == [4, 4]


def test_accurate_limits_let_a_short_job_pass(tmp_path):
    jobs = [Job(0, 0, 4, 2), Job(1, 4, 1, 4), Job(2, 5, 1, 2, limit=9)]
    found = plan(write_jobs(tmp_path / "a", jobs), "--cores", 4, "--accurate-limits")
    assert mean_hours(found) == [2, 1]


def test_dated_capacity_and_maintenance_are_replayed(tmp_path):
    log = write_jobs(tmp_path / "a", pairs(4))
    grown = "[[capacity]]\ncores = 4\n[[capacity]]\ncores = 8\nfrom = 2024-01-03"
    assert mean_hours(plan(log, *settings(tmp_path, grown)), "replay") == [2]
    # The job at 8:00 would reach into the maintenance, and the short one behind it would not.
    log = write_jobs(tmp_path / "a", [Job(0, 0, 1, 4), Job(8, 14, 4, 4), Job(9, 9, 0.5, 4)])
    stop = "[[maintenance]]\nfrom = 2024-01-01T10:00:00\nto = 2024-01-01T14:00:00"
    assert mean_hours(plan(log, "--cores", 4, *settings(tmp_path, stop)), "replay") == [2]


def test_offline_cores_in_the_snapshots_are_not_replayed_on(tmp_path):
    write_jobs(tmp_path / "logs" / "jobs", pairs(2))
    down = steady("2024-01-01 00:00", 24, 60, "cpu_used=4, cpu_total=8, cpu_offline=4")
    up = steady("2024-01-02 00:00", 24, 60, "cpu_used=4, cpu_total=8, cpu_offline=0")
    write(tmp_path / "logs" / "samples", *down, *up)
    assert mean_hours(plan(tmp_path / "logs"), "replay") == [2]


def test_queues_on_their_own_hosts_are_replayed_apart(tmp_path):
    # Were the nodes shared, the day's second job could use those that the night's leave free.
    night = [Job(24 * d + 16, 24 * d + 16, 4, 2, queue="night", hosts="m[1-2]") for d in range(50)]
    log = write_jobs(tmp_path / "a", [*pairs(50), *night, *night])
    found = plan(log, "--cores", 8, "--queue", "batch", "--add-cores", 4)
    assert mean_hours(found) == [4, 0]
    assert (found["replay"]["cores"], found["replay"]["jobs"]) == (4, 100)
    assert mean_hours(plan(log, "--cores", 8, "--model", "easy"), "replay") == [0]
    log = write_jobs(tmp_path / "a", [*pairs(50, hosts="m2"), *night, *night])
    assert plan(log, "--cores", 8, "--queue", "batch")["replay"]["cores"] == 8


def test_queues_with_snapshots_have_their_own_sizes_even_in_plain_easy(tmp_path):
    write_jobs(tmp_path / "logs" / "jobs", [*pairs(2), Job(0, 0, 1, 1, queue="big", hosts="m1")])
    sizes = {"": 20, "queue=batch, ": 4, "queue=big, ": 16}
    lines = (
        steady("2024-01-01 00:00", 48, 60, f"{q}cpu_used=4, cpu_total={n}")
        for q, n in sizes.items()
    )
    write(tmp_path / "logs" / "samples", *(line for each in lines for line in each))
    assert mean_hours(plan(tmp_path / "logs", "--model", "easy"), "replay") == [16 / 5]


def test_a_window_opens_on_the_jobs_before_it_and_counts_those_that_query_does(tmp_path):
    flags = (write_jobs(tmp_path / "a", pairs(3)), "--cores", 4, "--from", "2024-01-03 04:00")
    found = plan(*flags)
    assert mean_hours(found, "recorded", "replay") == [8, 8]
    assert query(*flags, "--metric", "wait_mean_s")["total"]["wait_mean_s"] == 8 * HOUR


def capped(days):
    """One user's four daily jobs run two at a time, on a machine that another fills each night."""
    jobs = [Job(24 * d, 24 * d + wait, 1, 1, user="capped") for d in days for wait in (0, 0, 1, 1)]
    return jobs + [Job(24 * d + 12, 24 * d + 12, 6, 8) for d in days]


def test_a_cap_is_kept_if_it_helps_on_months_that_it_was_not_fitted_to(tmp_path):
    result = cli("plan", write_jobs(tmp_path / "a", capped(range(60))), "--cores", 8)
    assert "capped" not in result.out + result.err
    found = plan(tmp_path / "a", "--cores", 8)
    assert found["fit"] == {
        "fitted_months": ["2024-01"],
        "tested_months": ["2024-02"],
        "plain_error_percent": 100,
        "trials": [
            {"rule": "job_caps", "error_percent": 0, "kept": True},
            {"rule": "core_caps", "error_percent": 0, "kept": False},
        ],
    }
    assert mean_hours(found, "recorded", "replay") == [0.4, 0.4]
    # In February the cap is lifted.
    lifted = [job._replace(start=job.submit) for job in capped(range(31, 60))]
    found = plan(write_jobs(tmp_path / "a", capped(range(31)) + lifted), "--cores", 8)
    assert [trial["kept"] for trial in found["fit"]["trials"]] == [False, False]
    assert mean_hours(found, "replay") == [0]


def test_cores_that_no_job_ever_got_are_taken_as_unusable(tmp_path):
    jobs = [
        Job(24 * day, 24 * day + wait, 2, 4, user=f"user{day}-{wait}")
        for day in range(60)
        for wait in (0, 2, 4, 6)
    ]
    found = plan(write_jobs(tmp_path / "a", jobs), "--cores", 8, "--add-cores", 8)
    assert found["fit"]["trials"] == [{"rule": "usable", "error_percent": 0, "kept": True}]
    assert mean_hours(found) == [3, 1]


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("512", (512, False)),
        (" +1,024 ", (1024, False)),
        ("−12.5 %", (-12.5, True)),
        ("0%", (0, False)),
    ],
)
def test_amounts_as_people_type_them(text, amount):
    assert Amount.parse(text, "") == amount


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--add-cores", "1,5"), "--add-cores: '1,5' is no amount"),
        (("--add-cores", "0.25"), "is no amount"),
        (("--add-cores", "-100%"), "more than -100%"),
        (("--add-cores", "-4"), "leaves no cores: there were only 4"),
        (("--add-gpus", "4"), "none of these jobs could use GPUs"),
        (("--queue", "btach"), "no queue 'btach'; pick from: batch"),
        (("--add-cores", "4", "--month", "2020-01"), "none to replay"),
    ],
)
def test_what_cannot_be_replayed_is_refused(tmp_path, flags, message):
    result = cli("plan", write_jobs(tmp_path / "a", pairs(1)), "--cores", 4, *flags)
    assert result.code == 2
    assert message in result.err


def test_planning_is_for_staff(tmp_path):
    dataset = load(write_jobs(tmp_path / "a", pairs(1)))
    with pytest.raises(InputError, match="for staff"):
        subject_of(dataset.for_viewer("user1"), Query())


def test_a_replay_that_nobody_watches_is_ended_and_can_be_asked_for_again(tmp_path, monkeypatch):
    subject = subject_of(load(write_jobs(tmp_path / "a", pairs(2))), Query())
    endless = "import os, time\nwhile True: os.write(1, bytes(8)); time.sleep(0.01)"
    children, started, real = [], threading.Event(), subprocess.Popen

    def spawn(*arguments, **options):
        children.append(real(*arguments, **options))
        started.set()
        return children[-1]

    def leave(_):
        if started.is_set():
            raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(easy, "__file__", str(write(tmp_path / "endless.py", endless)))
        patched.setattr(workers.subprocess, "Popen", spawn)
        with pytest.raises(KeyboardInterrupt):
            whatif.ask(subject, "easy", list(whatif.curve_of(["cores"]).values()), leave)
        assert all(child.wait(20) < 0 for child in children)
    assert len(children) <= workers.MOST_AT_ONCE
    assert whatif.ask(subject, "easy").replay.waits["wait_mean_s"] == 4 * HOUR
