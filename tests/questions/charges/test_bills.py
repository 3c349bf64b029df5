"""A year of random jobs, against charges worked out hour by hour in exact fractions."""

import random
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest
from pytest import approx

from clusteruse.query import Query
from clusteruse.questions import explore
from clusteruse.questions.charges import bill_for
from clusteruse.settings import load_settings
from clusteruse.site import Site
from tests.support.charges import centre

QUARTER, DAY = 900, 86_400  # every zone's midnight is at a quarter of an hour
FACTORS = {"high": "1.5", "low": "0.7"}


def random_rates(rng):
    """Queue, first day, last day and prices. At times no rate is in force for a queue."""

    def day():
        return f"2024-{rng.randint(1, 12):02}-{rng.choice([1, rng.randint(2, 28)]):02}"

    def prices():
        keys = rng.sample(["core_hour", "node_hour", "gpu_hour"], rng.randint(1, 3))
        return {key: f"{rng.randint(1, 4000) / 1000}" for key in keys}

    dated = [(rng.choice("ab"), *sorted([day(), day()]), prices()) for _ in range(6)]
    return [*dated, ("a", "2020-01-01", "2030-01-01", prices())]


def right_charges(runs, rates, zone):
    """By month and account, and how many runs of each month are unpriced."""
    charges, unpriced = Counter(), set()
    for job, (account, queue, qos, start, end, sizes) in enumerate(runs):
        seconds = Counter()
        for time in range(start - start % QUARTER, end, QUARTER):
            day = f"{datetime.fromtimestamp(time, ZoneInfo(zone)):%Y-%m-%d}"
            seconds[day] += min(end, time + QUARTER) - max(start, time)
        for day, length in seconds.items():
            matching = (p for q, first, last, p in rates if q == queue and first <= day <= last)
            if (prices := next(matching, None)) is None:
                unpriced.add((day[:7], job))
                continue
            hourly = sum(Fraction(price) * sizes[key] for key, price in prices.items())
            charges[day[:7], account] += hourly * Fraction(FACTORS.get(qos, 1)) * length / 3600
    return charges, Counter(month for month, _ in unpriced)


def cents(amounts):
    return sum(Decimal(str(each)) for each in amounts if each is not None)


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kathmandu"])
def test_statements_sum_to_the_centres_total_and_months_to_the_year(tmp_path, zone):
    rng, runs, rows = random.Random(zone), [], []
    rates, new_year = random_rates(rng), int(datetime(2024, 1, 1, tzinfo=UTC).timestamp())
    for job in range(250):
        start = new_year + rng.randrange(-5 * DAY, 370 * DAY)
        end = start + rng.choice([rng.randint(1, 60), rng.randint(1, 9 * DAY)])
        account, queue = rng.choice(["bio", "geo", "chem", None]), rng.choice("aab")
        qos = rng.choice(["high", "low", "normal"])
        cores, nodes, gpus = rng.choice([3, 7, 64]), rng.randint(1, 3), rng.choice([0, 0, 1, 4])
        sizes = {"core_hour": cores, "node_hour": nodes, "gpu_hour": gpus}
        runs.append((account, queue, qos, start, end, sizes))
        tres = f"cpu={cores},node={nodes}" + f",gres/gpu={gpus}" * bool(gpus)
        cells = job, rng.choice("uvwxy"), account or "", queue, qos, "COMPLETED", start, end, tres
        rows.append("|".join(map(str, cells)))
    settings = "[charging]\nqos_factors = {high = 1.5, low = 0.7}\n" + "".join(
        f'[[rates]]\nqueue = "{queue}"\nfrom = {first}\nto = {last}\n'
        + "".join(f"{key} = {price}\n" for key, price in prices.items())
        for queue, first, last, prices in rates
    )
    config = centre(tmp_path, *rows, settings=settings, top=f'timezone = "{zone}"')
    dataset = Site(load_settings(config=config)).refresh()
    right, unpriced = right_charges(runs, rates, zone)
    assert unpriced

    bills = [bill_for([dataset], f"2024-{month:02}") for month in range(1, 13)]
    for bill in bills:
        billed = []
        for statement, listed in bill.with_runs(bill.accounts["account"].to_list()):
            exact = right[bill.month, statement.account]
            billed.append(total := cents([statement.total["billed"]]))
            assert total == Decimal(int(exact * 100 + Fraction(1, 2))) / 100
            for table in (statement.users, statement.lines, listed):
                assert cents(table["billed"]) == total
                assert ((table["billed"] - table["charge"]).abs().fill_null(0) < 0.01).all()
            for user, own in statement.users.select("user", "billed").rows():
                assert cents(listed.filter(user=user)["billed"]) == cents([own])
            assert listed["id"].n_unique() == statement.total["runs"]
        centres = sum(charge for (month, _), charge in right.items() if month == bill.month)
        assert sum(billed) == cents([bill.total["billed"]])
        assert bill.total["charge"] == approx(float(centres), rel=1e-10)
        assert bill.total["unpriced_runs"] == bill.unpriced().height == unpriced[bill.month]

    year = explore.ask([dataset], Query(start="2024-01-01", end="2024-12-31", metrics=("charge",)))
    exact = sum(charge for (month, _), charge in right.items() if month.startswith("2024"))
    assert year.total["charge"] == approx(float(exact), rel=1e-10)
    assert sum(bill.total["charge"] for bill in bills) == approx(year.total["charge"], rel=1e-10)
