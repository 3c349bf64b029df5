"""Whatever the jobs, the window and the zone, groups add up to the total."""

import random
from datetime import UTC, datetime

import pytest
from pytest import approx

import clusteruse
from clusteruse.fields import GROUPINGS, METRICS
from tests.support.logs import write

pytestmark = pytest.mark.slow

ADDITIVE = [key for key, metric in METRICS.items() if metric.adds_up]
HEADER = (
    "JobID|Cluster|User|Group|Account|Partition|QOS|State|ExitCode|Submit|Start|End|AllocTRES"
    "|TotalCPU|ConsumedEnergyRaw|Reservation|WCKey|JobName"
)
HOUR = 3600
# Each run of the test is around one: the clocks go back, a year ends, a midnight is skipped.
MOMENTS = {
    "Europe/Berlin": 1_729_990_000,
    "Asia/Kolkata": 1_704_047_000,
    "America/Santiago": 1_725_768_000,
}


def random_jobs(rng, around):
    """Lines, and each run's start, end, cores, billing and joules."""
    lines, runs, newest = [], [], around + 100 * HOUR
    for job in range(1, 80):
        start = around + rng.randrange(-72, 60) * HOUR + rng.choice([0, rng.randrange(HOUR)])
        end = start + rng.choice([0, HOUR, rng.randrange(30 * HOUR)])
        state = rng.choice(["COMPLETED", "FAILED", "TIMEOUT", "RUNNING", "PENDING", "CANCELLED"])
        cores, billing = rng.choice([1, 3, 64, 5000]), rng.randrange(1, 99)
        joules = rng.randrange(1, 10**7) if state in ("COMPLETED", "FAILED") else ""
        gpus = rng.choice(["", ",gres/gpu=2", ",gres/gpu:a100=1,gres/gpu=1"])
        memory, nodes = rng.randrange(1, 9), rng.choice([1, 3])
        tres = f"billing={billing},cpu={cores}{gpus},mem={memory}G,node={nodes}"
        times = {
            "RUNNING": (start, "Unknown"),
            "PENDING": ("Unknown",) * 2,
            "CANCELLED": ("None", end),
        }
        names = [rng.choice(["a", "b", "c", ""]) for _ in range(8)]
        cells = [job, rng.choice("xy"), *names[:5], state, f"{rng.randrange(3)}:0"]
        cells += [start - rng.randrange(50 * HOUR), *times.get(state, (start, end))]
        cells += ["" if state in ("PENDING", "CANCELLED") else tres, "00:00:10", joules, *names[5:]]
        lines.append("|".join(map(str, cells)))
        if state not in ("PENDING", "CANCELLED"):
            runs.append((start, newest if state == "RUNNING" else end, cores, billing, joules))
    # The newest time of both clusters, up to which their running jobs count.
    lines += [f"99|{each}||||||PENDING||{newest}|Unknown|Unknown||||||" for each in "xy"]
    return lines, runs


@pytest.mark.parametrize("zone", MOMENTS)
def test_every_additive_metric_sums_to_its_total_under_every_dimension(tmp_path, zone):
    rng = random.Random(zone)
    lines, runs = random_jobs(rng, MOMENTS[zone])
    config = write(tmp_path / "c.toml", "co2_kg_per_kwh = 0.25", "[[rates]]", "core_hour = 2")
    site = clusteruse.open(
        write(tmp_path / "jobs.sacct", HEADER, *lines), timezone=zone, config=config
    )
    first, last = (MOMENTS[zone] + sign * rng.randrange(30 * HOUR, 50 * HOUR) for sign in (-1, 1))
    window = {"start": datetime.fromtimestamp(first, UTC), "end": datetime.fromtimestamp(last, UTC)}

    inside = [max(0, min(end, last) - max(start, first)) for start, end, *_ in runs]
    kwh = sum(
        joules * (seconds / (end - start) if end > start else first <= start < last) / 3.6e6
        for (start, end, _, _, joules), seconds in zip(runs, inside, strict=True)
        if joules
    )
    right = {
        "run_hours": sum(inside) / HOUR,
        "core_hours": sum(run[2] * s for run, s in zip(runs, inside, strict=True)) / HOUR,
        "billing_hours": sum(run[3] * s for run, s in zip(runs, inside, strict=True)) / HOUR,
        "energy_kwh": kwh,
        "co2_kg": kwh / 4,
        "started_jobs": sum(first <= run[0] < last for run in runs),
    }
    right["charge"] = 2 * right["core_hours"]
    total = site.query(ADDITIVE, **window).total
    assert {key: total[key] for key in right} == approx(right)
    assert all(total.values())

    several = [rng.sample(list(GROUPINGS), rng.choice([2, 3])) for _ in range(6)]
    for by in [*([key] for key in GROUPINGS), *several]:
        answer = site.query(ADDITIVE, by, **window)
        assert answer.frame.select(ADDITIVE).sum().row(0, named=True) == approx(total), by
        assert answer.total == approx(total), by
        assert answer.frame.select(by).is_unique().all(), by
