"""The demo's files, read here with none of the product's readers."""

import json
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import pytest

from clusteruse.demo import write_demo
from clusteruse.demo.simulation import simulate
from clusteruse.questions import explore, spelling
from clusteruse.questions.charges import bill_for
from clusteruse.settings import load_settings
from clusteruse.site import Site
from tests.support.logs import cli

pytestmark = pytest.mark.slow

NOW = datetime(2026, 8, 9, 3, 22)  # a Sunday night in the holidays: the worst for a first screen
END = datetime(2026, 8, 9, 3, 20)
EPOCH = int(NOW.replace(tzinfo=UTC).timestamp())
GPU_KEYS = ("host", "gpu", "name", "users", "util_pct")
TIMES = {"Submit": "sent", "Eligible": "due", "Start": "began", "End": "ended"}
KEYS = (
    *("jobs_running", "jobs_queued", "jobs_held", "jobs_exiting"),
    *("nodes_running", "nodes_offline", "nodes_total"),
    *("cpu_used", "cpu_total", "cpu_offline", "cpu_queued", "gpu_used", "gpu_total", "power_kw"),
)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("demo"), EPOCH)


@pytest.fixture(scope="module")
def ask(settings):
    """Runs SQL on `samples`, `nodes`, `waiting` and `jobs`, where a time to come is infinity."""
    [folder] = settings.logs
    values = ", ".join(f"replace({key}, ' {key}=', '')::int AS {key}" for key in KEYS)
    times = ", ".join(
        f"""coalesce(try_cast("{name}" AS timestamp), 'infinity') AS {alias}"""
        for name, alias in TIMES.items()
    )
    with duckdb.connect() as database:
        database.execute(f"""
            CREATE TABLE samples AS SELECT (time || ':00')::timestamp AS time, {values}
            FROM read_csv('{folder}/*.log', names={["time", *KEYS]}, header=false,
                          delim=',', all_varchar=true);
            CREATE TABLE jobs AS SELECT *, {times}, NCPUS::int AS cores,
                coalesce(try_cast(regexp_extract(AllocTRES, 'gpu=(\\d+)', 1) AS int), 0) AS gpus
            FROM read_csv('{folder}/synthetic-jobs-*.txt', delim='|', all_varchar=true)
            WHERE JobID NOT LIKE '%.batch';
            CREATE TABLE nodes AS FROM read_json('{folder}/*-nodes.jsonl', columns={{
                why: 'text', time: 'timestamp', node: 'text', state: 'text'}});
            CREATE TABLE waiting AS FROM read_json('{folder}/*-waiting.jsonl', columns={{
                time: 'timestamp', jobs: 'map(text, int)'}})""")
        yield lambda query, *values: database.execute(query, values).fetchall()


@pytest.mark.parametrize(
    ("key", "since", "until", "amount"),
    [
        ("cpu_used", "began", "ended", "cores"),
        ("gpu_used", "began", "ended", "gpus"),
        ("jobs_running", "began", "ended", "1"),
        ("jobs_queued", "due", "least(began, ended)", "1"),
        ("jobs_held", "sent", "due", "1"),
    ],
)
def test_every_sample_agrees_with_the_jobs(ask, key, since, until, amount):
    [(compared, different)] = ask(f"""
        WITH changes AS (
            SELECT {since} AS time, {amount} AS change FROM jobs WHERE {since} < {until}
            UNION ALL SELECT {until}, -{amount} FROM jobs WHERE {since} < {until}),
        levels AS (SELECT time, sum(sum(change)) OVER (ORDER BY time) AS level
                   FROM changes GROUP BY time)
        SELECT count(*), count_if({key} != coalesce(level, 0))
        FROM samples ASOF LEFT JOIN levels USING (time)""")
    assert compared > 3 * 365 * 288
    assert different == 0


def test_capacity_is_never_exceeded(ask):
    assert not ask("""
        SELECT time FROM samples WHERE cpu_used > 64 * nodes_running OR gpu_used > gpu_total
            OR nodes_running + nodes_offline > nodes_total OR cpu_total != 64 * nodes_total
            OR cpu_offline != 64 * nodes_offline OR cpu_queued NOT BETWEEN 0 AND 3072 * jobs_queued
        """)


def test_every_sample_agrees_with_the_nodes_on_record(ask):
    [(with_some, different)] = ask("""
        WITH changes AS (
            SELECT time, (why = 'node-down')::int
                - lag((why = 'node-down')::int, 1, 0) OVER (PARTITION BY node ORDER BY time) AS step
            FROM nodes WHERE node IS NOT NULL),
        levels AS (SELECT time, sum(sum(step)) OVER (ORDER BY time) AS level
                   FROM changes GROUP BY time)
        SELECT count_if(level > 0), count_if(nodes_offline != coalesce(level, 0))
        FROM samples ASOF LEFT JOIN levels USING (time)""")
    assert with_some > 365 * 288
    assert different == 0


def test_the_reasons_add_up_to_the_jobs_that_wait(ask):
    [(compared, different)] = ask("""
        SELECT count(*),
            count_if(coalesce(list_sum(map_values(jobs)), 0) != jobs_queued + jobs_held)
        FROM waiting JOIN samples USING (time)""")
    assert compared > 50 * 288
    assert different == 0


def test_the_settings_name_each_time_that_the_machine_was_stopped(ask, settings):
    planned = "SELECT DISTINCT time FROM nodes WHERE state = 'maintenance'"
    stopped = "SELECT time FROM samples WHERE nodes_offline = nodes_total"
    times = [time for (time,) in ask(f"{planned} UNION {stopped}")]
    inside = [sum(m.start <= time < m.end for time in times) for m in settings.maintenance]
    assert (sum(inside), max(inside)) == (len(times), 14 * 12)


def test_jobs_are_in_order_and_none_is_from_the_future(ask):
    assert not ask("SELECT JobID FROM jobs GROUP BY JobID HAVING count(*) > 1")
    assert not ask(
        """SELECT JobID FROM jobs WHERE sent > due OR due > least(began, ended)
            OR (isfinite(began) AND began >= ended) OR sent > $1
            OR len(list_filter([due, began, ended], lambda t: isfinite(t) AND t > $1)) > 0""",
        END,
    )


@pytest.mark.parametrize("days", [1, 7])
def test_the_first_screen_is_lively(ask, days):
    since = END - timedelta(days=days)
    [(full, spread)] = ask(
        """SELECT avg(cpu_used / cpu_total), stddev(cpu_used / cpu_total)
            FROM samples WHERE time > ?""",
        since,
    )
    assert 0.75 < full < 0.9
    assert spread > 0.02
    assert ask("SELECT count(*) FROM jobs WHERE began BETWEEN ? AND ?", since, END) > [
        (250 * days,)
    ]


def test_the_machine_grows_is_drained_and_is_not_always_logged(ask):
    assert len(ask("SELECT DISTINCT cpu_total FROM samples")) == 3
    stopped = "SELECT time FROM samples WHERE nodes_offline = nodes_total"
    assert len(ask(stopped)) > 5 * 14 * 12
    assert not ask(f"SELECT JobID FROM jobs WHERE State = 'NODE_FAIL' AND ended IN ({stopped})")
    steps = "SELECT time - lag(time) OVER (ORDER BY time) AS step FROM samples"
    assert ask(f"SELECT step FROM ({steps}) WHERE step > INTERVAL 2 HOUR")


def test_the_variety_of_jobs(ask):
    assert ask(
        """SELECT count(DISTINCT "User"), count(DISTINCT Account), count(DISTINCT "Partition"),
            min(cores), max(cores) FROM jobs"""
    ) == [(40, 8, 4, 1, 48 * 64)]
    assert {state for (state,) in ask("SELECT DISTINCT State FROM jobs")} == {
        *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL"),
        *("RUNNING", "PENDING"),
    }
    waits = 'SELECT "Partition", median(began - due) FROM jobs WHERE isfinite(began) GROUP BY 1'
    wait = dict(ask(waits))
    assert wait["large"] > wait["standard"]


def test_two_allocations_will_not_last(ask, settings):
    short = []
    for grant in (each for each in settings.allocations if each.core_hours):
        start = datetime.combine(grant.start, datetime.min.time())
        assert start < END < start + timedelta(days=365)
        [(hours,)] = ask(
            """SELECT sum(cores * epoch(least(ended, $3) - greatest(began, $2))) / 3600
                FROM jobs WHERE Account = $1 AND ended > $2 AND isfinite(began)""",
            *(grant.account, start, END),
        )
        assert hours < grant.core_hours
        short.append(hours * (timedelta(days=365) / (END - start)) > grant.core_hours)
    assert sorted(short) == [False] * 6 + [True] * 2


def test_every_run_is_priced_and_each_kind_of_allocation_is_in_use(settings):
    bill = bill_for([Site(settings).refresh()])
    assert (bill.month, bill.notes, bill.accounts.height) == ("2026-07", [], 8)
    assert {each.unit for each in bill.balances} == {"Core-hours", "GPU-hours", "SU"}
    assert all(20 < each.spent_percent < 100 for each in bill.balances)


def test_the_same_moment_gives_the_same_jobs():
    assert simulate(EPOCH).jobs.equals(simulate(EPOCH).jobs)


@pytest.fixture(scope="module")
def gpus(ask, settings):
    """Adds the table `gpus`, with a row for each of the collector's lines."""
    text = {key: f"""regexp_extract(line, '{key}="?([^",]*)', 1)""" for key in GPU_KEYS}
    ask(f"""
        CREATE TABLE gpus AS SELECT (line[:16] || ':00')::timestamp AS time,
            {", ".join(f"{value} AS {key}" for key, value in text.items())}
        FROM read_csv('{settings.logs[0]}/synthetic-gpus.txt', names=['line'], header=false,
                      delim='|', quote='')""")


def test_each_poll_has_the_gpus_of_the_running_jobs(ask, gpus):
    held = "SELECT time, users, count(*) FROM gpus WHERE host LIKE 'gpu%' AND users != ''"
    running = """SELECT time, "User", sum(gpus) FROM (SELECT DISTINCT time FROM gpus)
        JOIN jobs ON began <= time AND time < ended WHERE gpus > 0"""
    found = set(ask(f"{held} GROUP BY ALL"))
    assert len(found) > 14 * 144 * 3
    assert found == set(ask(f"{running} GROUP BY ALL"))


def test_the_stale_server_is_the_node_that_is_down(ask, gpus):
    stale = ask("SELECT host FROM gpus GROUP BY host HAVING max(time) < ?", END)
    assert len(stale) == 1
    assert stale == ask("""SELECT node FROM nodes WHERE node LIKE 'gpu%' GROUP BY node
        HAVING arg_max(why, time) = 'node-down'""")


def test_the_variety_of_gpus(ask, gpus):
    assert ask("SELECT count(DISTINCT name) FROM gpus") == [(3,)]
    assert ask("SELECT host FROM gpus WHERE time = ? AND users LIKE '% %'", END) == [("lab1",)]
    idle = """SELECT host FROM gpus WHERE time > ? GROUP BY host, gpu
        HAVING bool_and(users != '' AND util_pct = '0')"""
    assert 3 <= len(ask(idle, END - timedelta(hours=2))) <= 10


def test_the_command_at_the_foot_of_explore_gives_the_same_answer(settings):
    asked = spelling.question(["charge"], ["college"])
    shown = explore.ask([Site(settings).refresh()], asked).frame
    _, *arguments = shlex.split(spelling.as_command(asked, settings))
    assert json.loads(cli(*arguments, "--json").out)["data"] == shown.to_dicts()


def test_a_command_has_the_settings_that_the_pages_figures_rest_on(settings):
    loaded = load_settings(settings.logs, config=Path(dict(settings.flags)["config"]))
    for name in ("maintenance", "target_percent", "allocations"):
        assert getattr(loaded, name) == getattr(settings, name)
