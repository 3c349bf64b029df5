"""Allocations of each kind, at any level, and from a CSV file."""

from datetime import date, datetime

import pytest

from clusteruse.errors import InputError
from clusteruse.questions.allocations import standings
from clusteruse.questions.charges import bill_for
from clusteruse.questions.quality import warnings
from clusteruse.settings import Allocation, load_settings
from clusteruse.site import Site
from tests.support.charges import RATES, centre, grant
from tests.support.logs import write

FROM_CSV = RATES.replace("[charging]", '[charging]\nallocations = "grants.csv"')
YEAR = date(2024, 1, 1), date(2024, 12, 31)


def site_of(config):
    return Site(load_settings(config=config))


def test_each_kind_at_each_level(tmp_path):
    write(tmp_path / "a.csv", "account,parent", "science,", "bio,science", "geo,science")
    grants = (
        grant("bio", "core_hours = 100", start="2024-01-31"),
        grant("bio", "gpu_hours = 2", start="2024-02-01"),
        grant("science", "charge = 70", start="2024-01-31"),
        grant("geo", "charge = 5", "2023-01-01", "2023-12-31"),
        grant("nobody", "charge = 5"),
    )
    settings = "\n".join([RATES, '[organization]\naccounts = "a.csv"', *grants])
    dataset = site_of(centre(tmp_path, settings=settings)).refresh()
    found = standings(dataset)
    assert [(each.used, each.unit, each.outlook) for each in found] == [
        # 28 in 53 hours leave 72, which last 136 hours from 03:00 on 3 February.
        (20 + 8, "Core-hours", "Runs out on 2024-02-08"),
        (2, "GPU-hours", "Ran out on 2024-02-01"),
        (8 + 24 + 36 + 7, "EUR", "Ran out on 2024-02-02 (some runs are unpriced)"),
        (None, "EUR", "No records in its dates"),
        (None, "EUR", "No job has this account"),
    ]
    assert found[2].burn_down["left"].to_list() == [70, 62, 2, -2, -5]
    assert found[0].ahead == [(datetime(2024, 2, 3, 3), 72), (found[0].ahead[1][0], 0)]
    assert found[0].ahead[1][0].date() == date(2024, 2, 8)

    # A statement has its own and its parents', as they stood when its month ended.
    january = bill_for([dataset], "2024-01").statement("bio").balances
    assert [(each.allocation.account, each.left) for each in january] == [
        ("bio", 100 - 8),
        ("science", 70 - 8),
    ]


def test_a_unit_of_open_xdmod_is_spent_by_its_groups(tmp_path):
    write(tmp_path / "h.csv", "sci,Science,", "phy,Physics,sci")
    write(tmp_path / "g.csv", "g1,phy")
    tree = '[organization]\nxdmod = {hierarchy = "h.csv", groups = "g.csv"}\n'
    config = centre(tmp_path, settings=tree + grant("sci", "core_hours = 100"))
    rows = (f"{n}|g{n}|2024-02-01T01:00:00|2024-02-01T02:00:00|{n + 2}" for n in (1, 2))
    write(tmp_path / "logs" / "jobs.sacct", "JobID|Group|Start|End|NCPUS", *rows)
    assert [each.used for each in standings(site_of(config).refresh())] == [3]


@pytest.mark.parametrize(
    "text",
    [
        "account,core_hours,charge,from,to\nbio,2000000,1500.5,2024-01-01,2024-12-31",
        'Account,Core hours,Charge,From,To,Note\r\nbio,"2,000,000","$1,500.50",1/1/24,12/31/24,x',
        "\ufeffGrants\n\nProject;Core-hours;Charge;Start;End\n"
        "bio;2.000.000;1.500,50 €;01.01.2024;31.12.2024\n;;;;",
        "account\tcore_hours\tgpu_hours\tcharge\tfrom\tto\n"
        "bio\t2\u00a0000\u00a0000\t0\t\t1 Jan 2024\t31-Dec-24\n"
        "bio\t\t\t1500,5\t2024-01-01 00:00:00\t2024/12/31",
        "account,core_hours,charge,from,to\nbio,2E+06,1500.500,2024-01-01,2024-12-31\nTotal,1,1,,",
    ],
)
def test_a_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "grants.csv").write_text(text)
    assert site_of(centre(tmp_path, settings=FROM_CSV)).refresh().settings.allocations == (
        Allocation("bio", 2_000_000, *YEAR),
        Allocation("bio", None, *YEAR, charge=1500.5),
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("bio;1.500;2024-01-01;2024-12-31", "charge '1.500' is ambiguous; write 1.5 or 1500"),
        ("bio;-5;2024-01-01;2024-12-31", "charge '-5' is no amount"),
        ("bio;1,2,3;2024-01-01;2024-12-31", "charge '1,2,3' is no amount"),
        ("bio;;2024-01-01;2024-12-31", "it has no charge"),
        (";5;2024-01-01;2024-12-31", "it has no account"),
        ("bio;5;01/02/2024;01/02/2025", "`from` '01/02/2024' could be day-first or month-first"),
        ("bio;5;2024-01-01;2024-02-30", "`to` '2024-02-30' is no date"),
        ("bio;5;2024-01-01;", "`to` '' is no date"),
        ("bio;5;2024-01-02;2024-01-01", "`from` must not be after `to`"),
        ("geo;7;2024-01-01;2024-12-31", "it repeats line 2"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    write(tmp_path / "grants.csv", "account;charge;from;to", "geo;7;2024-01-01;2024-12-31", row)
    with pytest.raises(InputError) as refusal:
        site_of(centre(tmp_path, settings=FROM_CSV)).refresh()
    assert f"grants.csv, line 3: {message}" in str(refusal.value)


def test_an_edit_applies_at_once_and_a_bad_one_does_not(tmp_path):
    def left_after(amount):
        write(
            tmp_path / "grants.csv", "account,charge,from,to", f"bio,{amount},2024-1-1,2024-12-31"
        )
        dataset = site.refresh()
        return [each.left for each in standings(dataset)], " ".join(warnings(dataset))

    site = site_of(centre(tmp_path, settings=FROM_CSV + grant("geo", "charge = 10")))
    assert left_after(100) == ([10 - 7, 100 - 68], "")
    assert left_after(1000) == ([3, 1000 - 68], "")
    left, warned = left_after("lots")
    assert left == [3, 932] and "line 2: charge 'lots' is no amount" in warned
