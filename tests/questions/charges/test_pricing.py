"""The metric `charge`."""

import pytest
from pytest import approx

import clusteruse
from clusteruse.questions.charges import bill_for
from clusteruse.settings import load_settings
from clusteruse.site import Site
from tests.support.charges import RATES, ROWS, centre, charges, grant
from tests.support.logs import cli, query, write
from tests.support.needs import case, real_data

NCAR = """\
[fields]
qos = "Resource_List.job_priority"
[charging]
qos_factors = {premium = 1.5, economy = 0.7}
[[rates]]
queue = ["cpudev", "gpudev"]
core_hour = 1
[[rates]]
queue = ["gpu"]
node_hour = 64
[[rates]]
node_hour = 128
"""


def charge_by(config, by, **more):
    answer = clusteruse.open(config=config).query("charge", by, **more)
    return dict(answer.frame.select(by, "charge").rows())


def test_a_run_is_split_where_a_month_a_rate_or_the_window_changes(tmp_path):
    config = centre(tmp_path)
    assert charge_by(config, "month") == {"2024-01": 8, "2024-02": 24 + 36 + 7}
    assert charge_by(config, "queue") == {"cpu": 8 + 24 + 7, "gpu": 36, "viz": None}
    cut = charge_by(config, "user", start="2024-02-02 23:30", end="2024-02-03 00:20")
    assert cut == approx({"ana": 2 / 2 + 3 / 3})


def test_asking_for_the_charge_changes_no_other_figure(tmp_path):
    site = clusteruse.open(config=centre(tmp_path))
    others = ["core_hours", "jobs", "started_jobs", "users", "mean_cores"]
    alone, beside = site.query(others, "day"), site.query([*others, "charge"], "day")
    assert beside.frame.drop("charge").equals(alone.frame)
    assert beside.rests_on == {"charge": 75}
    assert beside.metrics["charge"].label == "Charge (EUR)"
    assert beside.notes[0].startswith("1 run, with 16 core-hours, is unpriced, and left out")


def test_a_rate_changes_at_the_sites_own_midnight(tmp_path):
    # From 21:00 to 24:00 in UTC, and so from 22:00 to 01:00 in Berlin.
    row = "1|ana|bio|cpu|normal|COMPLETED|1706907600|1706918400|cpu=1,node=1"
    for zone, right in {"UTC": 3 * 2, "Europe/Berlin": 2 * 2 + 3}.items():
        config = centre(tmp_path, row, top=f'timezone = "{zone}"')
        assert charge_by(config, "user") == {"ana": right}


@pytest.mark.parametrize(
    ("prices", "right", "why"),
    [
        ("node_hour = 1\nmemory_gb_hour = 10", 2 * (1 + 10 * 4), None),
        ("core_hour = 0", 0, None),
        ("core_hour = 1\nbilling_hour = 0", 2 * 3, None),
        ("core_hour = 1\nbilling_hour = 1", None, "Billing hours are not recorded"),
        ('core_hour = 1\ngpu_type = "a100"', None, "No rate matches"),
        ("core_hour = 1\nto = 2024-01-31", None, "No rate matches"),
    ],
)
def test_what_cannot_be_priced_is_not_free(tmp_path, prices, right, why):
    row = "1|ana|bio|cpu||COMPLETED|2024-02-01T01:00:00|2024-02-01T03:00:00|cpu=3,mem=4G,node=1"
    bill = charges(centre(tmp_path, row, settings=f"[[rates]]\n{prices}"))
    assert (bill["total"]["charge"], bill["total"]["billed"]) == (right, right)
    assert [(run["id"], run["why"]) for run in bill["unpriced"]] == [("1", why)] * bool(why)


def test_a_resized_run_pays_for_each_size_and_counts_once(tmp_path):
    config = write(tmp_path / "c.toml", "[[rates]]", "core_hour = 2")
    total = charges(config, case("sacct-resized"))["total"]
    alone = query(case("sacct-resized"), "--metric", "core_hours,started_jobs")["total"]
    assert (total["charge"], total["runs"]) == approx((2 * alone["core_hours"], 1))


def test_each_cluster_has_its_rate(tmp_path):
    for name in "ab":
        centre(tmp_path / name, ROWS[0])
    named = (f'[[clusters]]\nname = "{name}"\nlogs = "{name}/logs"' for name in "ab")
    rates = '[[rates]]\ncluster = "b"\ncore_hour = 10\n[[rates]]\ncore_hour = 1'
    config = write(tmp_path / "c.toml", *named, rates)
    assert charge_by(config, "cluster") == {"a": 20, "b": 200}
    for cluster, right in {"a": 12, "b": 120, "all": 132}.items():
        flags = ("--cluster", cluster, "--month", "2024-02", "-o", tmp_path / "out")
        assert charges(config, *flags)["total"]["billed"] == right
    pages = {file.name for file in (tmp_path / "out").rglob("*.html")}
    assert pages == {f"statement-2024-02-bio{mark}.html" for mark in ("", "@a", "@b")}


def test_a_misspelt_name_is_noted_and_an_unused_one_is_not(tmp_path):
    settings = RATES.replace('"gpu"', '["GPU", "fpga"]').replace("{high", "{hihg = 2, highs")
    notes = " ".join(charges(centre(tmp_path, settings=settings))["notes"])
    assert "Rate 1 names the queue 'GPU', which no run has. Did you mean 'gpu'?" in notes
    assert "'highs', which no run has. Did you mean 'high'?" in notes and "fpga" not in notes


def test_without_rates(tmp_path):
    config = centre(tmp_path, settings="")
    answer = query("--config", config, "--metric", "charge")
    assert answer["total"] == {"charge": None} and "[[rates]]" in answer["notes"][0]
    assert cli("charges", "--config", config)[::2] == (
        2,
        "clusteruse: no rates are set; add [[rates]] to clusteruse.toml\n",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[rates]]\ncore_hour = 1\n[[rates]]\nqueue = "a"', "line 5: rates: it has no price"),
        ("[[rates]]\ncore_hours = 1", "line 3: rates: Object contains unknown field `core_hours`"),
        ("[[rates]]\ncore_hour = -1", "line 3: rates core_hour: Expected `float` >= 0"),
        ("[[rates]]\ncore_hour = nan", "line 3: rates core_hour"),
        ("[[rates]]\ncore_hour = 1\nfrom = 2024-02-02\nto = 2024-02-01", "must not be after"),
        ('[charging]\nqos_factors = {a = "x"}', "line 3: charging qos_factors"),
        ('[[allocations]]\naccount = "a"\ncharge = 1', "needs both `from` and `to`"),
        ('[[allocations]]\naccount = "a"\nfrom = 2024-01-01\nto = 2024-01-01', "exactly one of"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    code, _, err = cli("charges", "--config", centre(tmp_path, settings=text))
    assert code == 2 and message in err


def test_derecho(tmp_path):
    logs, config = real_data("scheduler/pbs/derecho"), write(tmp_path / "c.toml", NCAR)
    site = clusteruse.open(logs, config=config)
    answer = site.query("charge", "account", {"phase": "finished"})
    found = dict(answer.frame.select("account", "charge").rows())
    assert answer.total["charge"] == approx(270_985.375, abs=5e-4)
    right = {"CESM0019": 43_598.9, "UUMM0004": 5_288.5, "UWIS0067": 6_319.6}
    assert {key: found[key] for key in right} == approx(right, abs=0.05)
    # The bills add the jobs whose end records lie in the days that these logs lack, and say so.
    bills = [charges(config, logs, "--month", month) for month in ("2025-12", "2026-01")]
    totals = [bill["total"] for bill in bills]
    finished = sum(t["charge"] - t["running_charge"] - t["runaway_charge"] for t in totals)
    assert finished == approx(270_985.375, abs=1e-3)
    assert "No job ended on 26 of the 28 days" in " ".join(bills[1]["notes"])


def test_a_pi_has_the_statements_of_their_accounts_alone(tmp_path):
    write(tmp_path / "a.csv", "account,pi", "bio,pia")
    config = centre(tmp_path, settings=RATES + '[organization]\naccounts = "a.csv"')
    dataset = Site(load_settings(config=config)).refresh()
    own = bill_for([dataset.for_viewer("pia")], "2024-02")
    assert (own.total["billed"], own.accounts.height, own.unpriced().height) == (60, 1, 0)
    theirs, whole = own.statement("bio"), bill_for([dataset], "2024-02").statement("bio")
    assert theirs.runs().equals(whole.runs()) and theirs.lines.equals(whole.lines)
    assert theirs.about == whole.about == ["PI: pia"]
    assert bill_for([dataset.for_viewer("ana")], "2024-02").accounts.is_empty()
    with pytest.raises(clusteruse.InputError):
        own.statement("geo")


def test_half_a_cent_goes_up_everywhere(tmp_path):
    row = "1|ana|bio|cpu||COMPLETED|2024-02-01T01:00:00|2024-02-01T02:00:00|cpu=1,node=1"
    config = centre(
        tmp_path, row, settings="[[rates]]\ncore_hour = 0.125\n" + grant("bio", "charge = 1")
    )
    assert cli("query", "--config", config, "--metric", "charge").out.split()[-1] == "0.13"
    statement = bill_for([Site(load_settings(config=config)).refresh()], "2024-02").statement("bio")
    assert (statement.total["billed"], statement.balances[0].left) == (0.13, 0.87)
