"""Each metric and dimension, on jobs whose figures can be worked out by eye."""

import json

import pytest
from pytest import approx

from clusteruse.fields import GROUPINGS, METRICS
from clusteruse.questions import explore
from tests.support.accounting import sacct
from tests.support.explore import four_jobs, table
from tests.support.logs import cli, jobs, query, steady, write
from tests.support.needs import case, real_data

TOTALS = {
    "core_hours": 32 + 4 + 4,
    "held_core_hours": 40,
    "node_hours": 8 + 1 + 2,
    "gpu_hours": 2,
    "run_hours": 4 + 1 + 2,
    "memory_gb_hours": 8 + 8 + 2,
    "billing_hours": 64 + 40 + 4,
    "charge": 3 * 11,
    "utilization_percent": 100 * 40 / (10 * 6),  # from the first start, at 22:00, to 04:00
    "energy_kwh": 5,
    "co2_kg": 2.5,
    "jobs": 2,
    "started_jobs": 3,
    "submitted_jobs": 3 + 5,
    "users": 2,
    "accounts": 2,
    "mean_cores": 14 / 3,
    "max_cores": 8,
    "wait_hours": 4,
    "wait_mean_s": 4 * 3600 / 3,
    "wait_median_s": 3600,
    "wait_p95_s": 3600 + 0.9 * 7200,
    "expansion_factor": (5 / 4 * 8 + 4 / 1 * 1 + 1 * 2) / 11,
    "cpu_efficiency_percent": None,
    "memory_efficiency_percent": None,
    "time_limit_efficiency_percent": None,
    "wasted_core_hours": None,
    "lost_core_hours": 4,
    "running_core_hours": 4,
}


@pytest.fixture
def log(tmp_path):
    return four_jobs(tmp_path / "jobs.sacct")


def test_every_metric(log, tmp_path):
    config = write(tmp_path / "c.toml", "co2_kg_per_kwh = 0.5", "[[rates]]", "node_hour = 3")
    answer = query(log, "--metric", ",".join(METRICS), "--cores", 10, "--config", config)
    assert answer["total"] == approx(TOTALS)
    assert answer["data"] == [answer["total"]]
    assert answer["rows"]["kept"] == 4


BY = {
    "user": {"ana": 36, "ben": 4},
    "group": {None: 40},
    "account": {"bio": 36, "geo": 4},
    "queue": {"cpu": 36, "gpu": 4},
    "qos": {"normal": 36, "high": 4},
    "state": {"COMPLETED": 32, "FAILED": 4, "RUNNING": 4},
    "phase": {"finished": 36, "running": 4},
    "exit_code": {"0:0": 32, "1:0": 4, None: 4},
    "name": {"fold": 32, "a,b": 4, "mesh": 4},
    "gpu_type": {None: 36, "a100": 4},
    "reservation": {None: 36, "course": 4},
    "wckey": {None: 40},
    "cluster": {"Cluster": 40},
    "size": {"2-4 cores": 8, "5-16 cores": 32},
    "node_count": {"1 node": 8, "2 nodes": 32},
    "gpu_count": {"0 GPUs": 36, "2 GPUs": 4},
    "run_time": {"1-4 h": 8, "4-12 h": 32},
    "wait": {"under 1 min": 4, "1-4 h": 36},
    "hour": {f"2024-01-31 {h}:00": 8 for h in (22, 23)}
    | {f"2024-02-01 0{h}:00": cores for h, cores in enumerate((8, 8, 6, 2))},
    "day": {"2024-01-31": 16, "2024-02-01": 24},
    "week": {"2024-01-29": 40},
    "month": {"2024-01": 16, "2024-02": 24},
    "quarter": {"2024-Q1": 40},
    "year": {"2024": 40},
}


@pytest.mark.parametrize("by", GROUPINGS)
def test_every_dimension_groups_and_filters(log, by):
    assert table(query(log, "--metric", "core_hours", "--by", by)) == list(BY[by].items())
    value, hours = list(BY[by].items())[-1]
    typed = (value or "not recorded").replace(",", "\\,")
    for sign, right in (("=", hours), ("!=", 40 - hours)):
        assert query(log, "--where", f"{by}{sign}{typed}")["total"]["core_hours"] == approx(right)


def test_each_figure_goes_to_the_month_in_which_it_happened(log):
    metrics = "energy_kwh,billing_hours,jobs,started_jobs,submitted_jobs,wait_hours,max_cores"
    assert table(query(log, "--metric", metrics, "--by", "month")) == [
        ("2024-01", 2, 32, 0, 1, 2, 1, 8),
        ("2024-02", 3, 76, 2, 2, 6, 3, 8),
    ]


def test_finished_jobs_give_the_figures_of_the_jobs_command(log):
    keys = ("core_hours", "gpu_hours", "node_hours", "jobs", "users")
    total = query(log, "--metric", ",".join(keys), "--where", "phase=finished")["total"]
    assert total == {key: jobs(log)[key] for key in keys}
    assert total["core_hours"] == 36


def test_a_figure_says_what_share_it_rests_on(log):
    answer = query(
        log, "--metric", "energy_kwh,core_hours,cpu_efficiency_percent,co2_kg", "--by", "account"
    )
    assert [row[:3] for row in table(answer)] == [("bio", 5, 36), ("geo", None, 4)]
    assert answer["rests_on"] == approx(
        {"energy_kwh": 200 / 3, "cpu_efficiency_percent": 0, "co2_kg": 0}
    )
    assert answer["notes"] == [
        "Energy (kWh): rests on 66.7% of the runs, which hold 90.0% of the core-hours.",
        "CPU efficiency: none of these runs records it.",
        "CO₂ (kg): set co2_kg_per_kwh in clusteruse.toml.",
    ]


def test_a_resized_job_is_one_job_with_the_billing_of_each_size(tmp_path):
    log = sacct(
        tmp_path / "jobs.sacct",
        "JobID|State|Submit|Start|End|AllocTRES|ConsumedEnergyRaw",
        "1|RESIZING|@07:00|@08:00|@09:00|billing=20,cpu=8,node=2|7200000",
        "1|COMPLETED|@09:00|@09:00|@11:00|billing=10,cpu=4,node=1|3600000",
    )
    metrics = "billing_hours,energy_kwh,started_jobs,submitted_jobs,mean_cores,run_hours,wait_hours"
    assert table(query(log, "--metric", metrics)) == [(40, approx(3), 1, 1, 8, 3, 1)]


def test_a_suspended_job_runs_for_less_time_than_it_lasts():
    total = query(case("pbs-suspended"), "--metric", "core_hours,held_core_hours")["total"]
    assert (
        total["held_core_hours"] == total["core_hours"] == jobs(case("pbs-suspended"))["core_hours"]
    )


def test_a_quiet_day_is_zero_and_time_outside_the_records_is_unknown(tmp_path):
    header = "JobID|NCPUS|Start|End"
    rows = (f"{n}|1|2024-03-0{n}T10:00:00|2024-03-0{n}T11:00:00" for n in (1, 3))
    log = write(tmp_path / "jobs.sacct", header, *rows)
    answer = query(log, "--metric", "core_hours,mean_cores", "--by", "day", "--month", "2024-03")
    assert table(answer) == [("2024-03-01", 1, 1), ("2024-03-02", 0, None), ("2024-03-03", 1, 1)]
    assert "The records cover only 2024-03-01 10:00 to 2024-03-03 11:00" in answer["notes"][0]
    later = query(log, "--month", "2024-04", "--by", "day")
    assert (later["data"], later["total"]) == ([], {"core_hours": None, "jobs": None})
    assert "Nothing is on record in that window" in later["notes"][0]


def test_days_and_hours_follow_the_clocks_as_they_go_back(tmp_path):
    # From midnight to midnight in Berlin, which on that day is 25 hours.
    log = write(tmp_path / "jobs.sacct", "JobID|NCPUS|Start|End", "1|1|1729980000|1730070000")
    asked = (log, "--metric", "core_hours", "--timezone", "Europe/Berlin")
    assert table(query(*asked, "--by", "day")) == [("2024-10-27", 25)]
    hours = table(query(*asked, "--by", "hour"))
    assert [name[11:] for name, _ in hours[1:5]] == ["01:00", "02:00", "02:00 (again)", "03:00"]
    assert [value for _, value in hours] == [approx(1)] * 25
    again = query(*asked, "--by", "hour", "--where", "hour=2024-10-27 02:00 (again)")
    assert table(again) == [("2024-10-27 02:00 (again)", approx(1))]


def test_weeks_are_cut_at_a_month_too_when_both_are_asked_for(log):
    assert table(query(log, "--metric", "core_hours", "--by", "week,month,user")) == [
        ("2024-01-29", "2024-01", "ana", 16),
        ("2024-01-29", "2024-02", "ana", 20),
        ("2024-01-29", "2024-02", "ben", 4),
    ]


def test_top_keeps_each_leader_whole_and_the_total_of_all(log):
    answer = query(log, "--metric", "core_hours", "--by", "month,user", "--top", 1)
    assert table(answer) == [("2024-01", "ana", 16), ("2024-02", "ana", 20)]
    assert answer["total"] == {"core_hours": 40}
    assert answer["notes"] == ["These are the top 1 of 2. The total is of them all."]
    assert len(query(log, "--by", "user", "--top", 10**30)["data"]) == 2
    waits = query(log, "--metric", "wait_mean_s", "--by", "user,month", "--top", 1)
    assert table(waits) == [("ben", "2024-02", 3 * 3600)]
    assert table(query(log, "--metric", "core_hours", "--by", "day", "--top", 1)) == [
        ("2024-02-01", 24)
    ]


def test_utilization_is_of_the_cores_installed_meanwhile(log, tmp_path):
    sizes = ("[[capacity]]", "cores = 10", "[[capacity]]", "cores = 20", "from = 2024-02-01")
    asked = (log, "--metric", "utilization_percent", "--config")
    config = write(tmp_path / "c.toml", *sizes)
    answer = query(*asked, config, "--by", "month,user")
    assert table(answer) == [("2024-01", "ana", 80), ("2024-02", "ana", 25), ("2024-02", "ben", 5)]
    assert answer["total"] == {"utilization_percent": 40}
    assert table(query(*asked, config, "--by", "user")) == [("ana", 36), ("ben", 4)]

    late = query(*asked, write(config, *sizes[2:]), "--by", "month")
    assert (table(late), late["total"]) == (
        [("2024-01", None), ("2024-02", 30)],
        {"utilization_percent": 30},
    )
    assert "is on record from 2024-02-01 00:00" in late["notes"][0]
    unsized = query(*asked[:-1])
    assert unsized["total"] == {"utilization_percent": None}
    assert "Give --cores" in unsized["notes"][0]


@pytest.fixture
def centre(tmp_path):
    """Two clusters, each with a job from 23:00 to 01:00 UTC as January ends, and one with none."""
    for name, cores in (("north", 2), ("south", 10)):
        row = f"1|ana|{cores}|1706742000|1706749200"
        write(tmp_path / name / "jobs.sacct", "JobID|User|NCPUS|Start|End", row)
    write(tmp_path / "spare" / "usage.log", *steady("2024-01-31", 3))
    entries = (("north", "UTC", 4), ("south", "Africa/Johannesburg", 10), ("spare", "UTC", 1))
    tables = (
        f'[[clusters]]\nname = "{n}"\nlogs = "{n}"\ntimezone = "{z}"\ncores = {c}'
        for n, z, c in entries
    )
    return "--config", write(tmp_path / "c.toml", *tables)


def test_named_clusters_are_asked_together_only_when_the_question_says_so(centre):
    refused = cli("query", *centre)
    assert refused.code == 2
    assert "pick with --cluster from: north, south, spare; or ask them together" in refused.err
    asked = (*centre, "--metric", "core_hours,users,utilization_percent")
    assert table(query(*asked, "--cluster", "north")) == [(4, 1, 50)]
    assert table(query(*asked, "--cluster", "all")) == [(24, 1, approx(100 * 24 / 28))]
    assert table(query(*asked, "--by", "cluster")) == [("south", 20, 1, 100), ("north", 4, 1, 50)]
    assert table(query(*asked, "--where", "cluster!=south")) == [(4, 1, 50)]
    assert "no cluster 'west'" in cli("query", *asked, "--where", "cluster=west").err


def test_a_centres_month_is_the_sum_of_its_clusters_own(centre):
    answer = query(*centre, "--metric", "core_hours", "--cluster", "all", "--by", "month")
    assert table(answer) == [("2024-01", 2), ("2024-02", 2 + 20)]
    assert answer["notes"] == [
        "spare is left out: it has no job accounting.",
        "Each cluster keeps the days of its own clock: UTC, Africa/Johannesburg.",
    ]
    assert query(*centre, "--cluster", "all", "--month", "2024-02")["total"]["core_hours"] == 22


def test_a_filter_to_one_cluster_answers_on_its_clock(centre):
    answer = query(*centre, "--metric", "core_hours", "--by", "hour", "--where", "cluster=south")
    assert (answer["timezone"], answer["from"]) == ("Africa/Johannesburg", "2024-02-01T01:00:00")
    assert table(answer) == [("2024-02-01 01:00", 10), ("2024-02-01 02:00", 10)]


def test_a_month_after_a_clusters_last_record_is_unknown_however_it_is_asked(centre, tmp_path):
    row = "2|ana|2|1710000000|1710003600"  # an hour in March
    write(tmp_path / "north" / "later.sacct", "JobID|User|NCPUS|Start|End", row)
    asked = (*centre, "--metric", "core_hours", "--month", "2024-03")
    assert query(*asked, "--cluster", "all")["total"] == {"core_hours": 2}
    for south in (("--cluster", "south"), ("--where", "cluster=south")):
        answer = query(*asked, *south)
        assert answer["total"] == {"core_hours": None}
        assert "the logs run from 2024-02-01 01:00 to 2024-02-01 03:00" in answer["notes"][-1]


def test_clusters_in_one_export(tmp_path):
    rows = ("1|a|2|@08:00|@09:00", "1|b|4|@08:00|@10:00", "2||1|@08:00|@09:00")
    log = sacct(tmp_path / "jobs.sacct", "JobID|Cluster|NCPUS|Start|End", *rows)
    asked = (log, "--metric", "core_hours")
    assert table(query(*asked, "--by", "cluster")) == [("b", 8), ("a", 2), ("Cluster", 1)]
    assert table(query(*asked, "--where", "cluster=a,Cluster")) == [(3,)]
    assert query(*asked)["notes"] == ["This adds up the clusters Cluster, a and b."]


def test_an_answer_past_the_limit_is_refused_and_one_at_it_is_not(log, monkeypatch):
    monkeypatch.setattr(explore, "_FEW_BUCKETS", 0)
    monkeypatch.setattr(explore, "MOST_ROWS", 7)  # ana in six hours, and ben in one
    assert len(query(log, "--by", "hour,user")["data"]) == 7
    monkeypatch.setattr(explore, "MOST_ROWS", 6)
    assert "that answer would have over" in cli("query", log, "--by", "hour,user").err
    monkeypatch.setattr(explore, "MOST_ROWS", 1)
    assert cli("query", log, "--by", "user").code == 2


@pytest.mark.slow
def test_billions_of_rows_are_refused_without_being_made(tmp_path):
    rows = (f"{n}|u{n}|1|2021-01-01T00:00:00|2023-12-31T00:00:00" for n in range(1, 100_001))
    log = write(tmp_path / "jobs.sacct", "JobID|User|NCPUS|Start|End", *rows)
    assert "over 1,000,000 rows" in cli("query", log, "--by", "user,hour").err


def test_anonymized_answers_hold_no_name(log, tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "secret")
    asked = (log, "--config", write(tmp_path / "c.toml", "anonymize = true"))
    answers = [query(*asked, "--by", by) for by in ("user,account,name", "reservation")]
    answers += [query(*asked, "--where", "reservation=cours"), jobs(*asked, "--list")]
    text = json.dumps(answers)
    assert [name for name in ('"ana"', '"bio"', "fold", "course") if name in text] == []
    name = answers[0]["data"][0]["name"]
    assert query(*asked, "--where", f"name={name}")["total"]["core_hours"] == 32


def test_open_xdmods_own_regression_figures():
    """From its tests/artifacts/xdmod/regression, for the resource phillips."""
    log = real_data("scheduler/sacct/xdmod-phillips.log.gz")
    right = {"core_hours": 11767.9883, "gpu_hours": 506.9128, "node_hours": 1344.8686}
    right |= {"run_hours": 438.8203, "started_jobs": 4046, "users": 4, "mean_cores": 8.1614}
    right |= {"max_cores": 64, "expansion_factor": 15.0013}
    right["wait_hours"] = 18829.9289  # its 18829.9292 is from submission: one second more
    assert query(log, "--metric", ",".join(right))["total"] == approx(right, abs=5e-5)
    days = dict(table(query(log, "--metric", "core_hours", "--by", "day")))
    assert (days["2016-12-27"], days["2016-12-31"]) == approx((531.1822, 2541.9711), abs=5e-5)
    by_qos = {"banana-cream": 276.9422, "chestnut": 3079.9728, "coconut-cream": 8411.0733}
    assert dict(table(query(log, "--metric", "core_hours", "--by", "qos"))) == approx(
        by_qos, abs=5e-5
    )


@pytest.mark.slow
def test_derechos_energy(tmp_path):
    config = write(
        tmp_path / "c.toml", "[fields]", 'energy_joules = "resources_used.x-ncar-energy"'
    )
    asked = (real_data("scheduler/pbs/derecho"), "--config", config, "--metric", "energy_kwh")
    assert query(*asked, "--by", "day")["total"]["energy_kwh"] == approx(1336.93, abs=0.005)


def test_an_exclusive_job_on_a_live_openpbs_holds_its_whole_node():
    log = real_data("openpbs-live/accounting")
    assert table(query(log, "--metric", "core_hours,held_core_hours")) == [
        approx((1310 / 3600, 1550 / 3600))
    ]
