"""/metrics and /api/summary."""

import asyncio
import json
import re
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.datastructures import QueryParams

from clusteruse.settings import Settings
from clusteruse.site import Site
from clusteruse.web.service import readings
from clusteruse.web.service.access import NOBODY
from clusteruse.web.service.api import answer_response
from clusteruse.web.service.metrics import HELP, metrics_response
from clusteruse.web.service.routes import routes
from logparse.snapshots.columns import METRICS
from tests.support.logs import cli, steady, write
from tests.support.needs import ROOT, need
from tests.web.service.site import DOCS, ask, port_of, recent, server

pytestmark = pytest.mark.xdist_group("monitoring")

EVERY_KEY = (
    "jobs_running=3, jobs_queued=4, jobs_held=0, jobs_exiting=1, nodes_running=6, nodes_offline=2, "
    "nodes_total=10, cpu_used=50, cpu_total=200, cpu_offline=40, cpu_reserved=5, cpu_queued=7, "
    "cpu_other=9, gpu_used=1, gpu_total=8, power.kw=12.5"
)
ODD = 'g"p\\u'
SETTINGS = """
clusters = [
    {name = "alpha", logs = "alpha"},
    {name = "beta", logs = "beta", timezone = "Asia/Tokyo"},
    {name = "jobs", logs = "jobs"},
    {name = "lost", logs = "absent"},
]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    write(folder / "clusteruse.toml", SETTINGS)
    whole = recent("cpu_used=1, cpu_total=200", EVERY_KEY)
    write(folder / "alpha/a.log", *whole, *recent(f"queue={ODD}, cpu_used=2, cpu_total=8"))
    silent = "1970-01-02 09:15, cpu_used=, cpu_total=, nodes_running=0, nodes_total=0"
    write(folder / "beta/a.log", *steady("1970-01-02 09:00", 3), silent)
    (folder / "jobs").mkdir()
    shutil.copy(ROOT / "log/sample/jobs/synthetic-pbs.log", folder / "jobs")
    return folder


@pytest.fixture(scope="module")
def url(folder):
    with server(folder, "serve") as url:
        settled(url, 'logs_up{cluster="jobs"} 1')
        yield url


def settled(url, wanted):
    """A busy machine may need more than one scrape's wait for the first reading."""
    for _ in range(100):
        if wanted in (text := ask(url, "/metrics").text):
            return text
        time.sleep(0.3)
    raise AssertionError(text)


def values(text, **labels):
    return {
        sample.name.removeprefix("clusteruse_"): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if labels.items() <= sample.labels.items()
    }


@pytest.mark.slow
def test_metrics_are_the_newest_sample(url):
    text = ask(url, "/metrics").text
    found = values(text, cluster="alpha", queue="")
    age, taken = found.pop("sample_age_seconds"), found.pop("sample_timestamp_seconds")
    assert 120 <= age < 300
    assert taken + age == pytest.approx(time.time(), abs=5)
    assert found == {
        "jobs_running": 3,
        "jobs_queued": 4,
        "jobs_held": 0,
        "jobs_exiting": 1,
        "nodes_running": 6,
        "nodes_offline": 2,
        "nodes_installed": 10,
        "cores_used": 50,
        "cores_installed": 200,
        "cores_offline": 40,
        "cores_reserved": 5,
        "cores_queued": 7,
        "cores_used_by_other_queues": 9,
        "gpus_used": 1,
        "gpus_installed": 8,
        "nodes_running_ratio": 0.6,
        "cores_used_ratio": 0.25,
        "gpus_used_ratio": 0.125,
        "scheduler_up": 1,
        "other_value": 12.5,
    }
    assert values(text, key="power.kw") == {"other_value": 12.5}
    assert values(text, cluster="alpha", queue=ODD)["cores_used"] == 2


@pytest.mark.slow
def test_what_is_unknown_is_absent(url):
    text = ask(url, "/metrics").text
    beta = values(text, cluster="beta")
    del beta["sample_age_seconds"]
    # 09:15 in Tokyo is 00:15 in UTC.
    assert beta == {"logs_up": 1, "scheduler_up": 0, "sample_timestamp_seconds": 86_400 + 900}
    assert values(text, cluster="jobs") == {"logs_up": 1}
    assert values(text, cluster="lost") == {"logs_up": 0}


@pytest.mark.slow
def test_promtool_accepts_every_metric(url):
    need(shutil.which("promtool"), "promtool, from Debian's prometheus")
    text = ask(url, "/metrics").text
    assert set(values(text)) == set(HELP)
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=text, text=True, capture_output=True, timeout=60
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_each_key_has_a_metric_and_each_metric_is_documented():
    assert len(HELP) == len(METRICS) + 5
    assert [name for name in HELP if f"`{name}`" not in DOCS] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "asked",
    [
        "cluster=alpha&period=1w",
        f"cluster=alpha&queue={ODD}",
        "cluster=beta&from=1970-01-02T09:05&to=1970-01-02",
        "cluster=jobs&source=accounting&period=1Y",
    ],
)
def test_the_api_gives_what_the_command_prints(url, folder, asked):
    flags = [f"--{pair}" for pair in asked.split("&")]
    printed = cli("summary", "--json", "--config", folder / "clusteruse.toml", *flags)
    got = ask(url, f"/api/summary?{asked}")
    assert (printed.code, got.status, got.headers["Content-Type"]) == (0, 200, "application/json")
    assert got.text == printed.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("asked", "status", "said"),
    [
        ("summary", 400, "pick with `cluster` from: alpha, beta"),
        ("summary?cluster=%ff%00", 400, "no cluster"),
        ("summary?cluster=alpha&period=2w", 400, "'2w' is none of 1d, 1w"),
        ("summary?cluster=alpha&perod=1w", 400, "unknown parameter 'perod'"),
        ("summary?cluster=alpha&cluster=beta", 400, "more than once"),
        ("summary?cluster=alpha&from=soon", 400, "`from`: 'soon' is no time"),
        ("summary?cluster=alpha&queue=x", 400, "no queue 'x'"),
        ("summary?cluster=alpha&source=accounting", 400, "no accounting"),
        ("summary?cluster=lost", 503, "absent (No such file"),
        ("nodes", 404, "try /api/summary"),
    ],
)
def test_the_api_says_what_is_wrong(url, asked, status, said):
    got = ask(url, f"/api/{asked}")
    assert got.status == status
    assert said in json.loads(got.text)["error"]


@pytest.mark.slow
@pytest.mark.parametrize("route", ["/", "/_stcore/stream", "/api/summary?cluster=beta", "/metrics"])
def test_without_sign_in_only_this_machines_names_are_answered(url, route):
    def status(name):
        return ask(url, route, {"Host": f"{name}:{port_of(url)}"}).status

    assert {status("localhost"), status("[::1]"), status("usage.localhost")} <= {101, 200}
    assert {status("example.invalid"), status("localhost.invalid"), status("[")} <= {400, 403}


@pytest.mark.slow
def test_an_empty_default_folder_gives_no_figures_until_it_has_logs(tmp_path):
    with server(tmp_path, "serve") as url:
        assert values(ask(url, "/metrics").text) == {"logs_up": 0}
        assert ask(url, "/api/summary").status == 503
        write(tmp_path / "log/clusteruse/a.log", *steady("2024-03-01 00:00", 5))
        assert values(settled(url, "cores_used"))["cores_used"] == 50


@pytest.mark.slow
def test_the_demo_is_labelled_and_no_auth_answers_to_any_name(tmp_path):
    with server(tmp_path, "demo", "--no-auth") as url:
        assert set(re.findall('cluster="(.*?)"', settled(url, "cores_used"))) == {"Demo cluster"}
        got = ask(url, "/api/summary?period=1d", {"Host": "example.invalid"})
        assert json.loads(got.text)["cluster"] == "Demo cluster"


def test_named_clusters_stay_apart_whatever_their_lines_call_them(tmp_path):
    def named(name, *lines):
        return Settings(logs=(write(tmp_path / name, *lines),), cluster=name, is_named=True)

    one = named("one", "2024-03-01 00:00, cluster=x, cpu_used=1")
    two = named("two", *(f"2024-03-01 00:00, cluster={c}, cpu_used=2" for c in "xy"))
    text = metrics_response(Settings(clusters=(one, two))).body.decode()
    found = re.findall(r'cores_used\{cluster="(.*?)".* (.*)', text)
    assert found == [("one", "1.0"), ("two/x", "2.0"), ("two/y", "2.0")]


def test_a_sample_in_the_future_is_not_the_newest(tmp_path):
    lines = [*steady("2024-03-01", 2), *steady("2099-03-01", 1, pairs="cpu_used=1, cpu_total=9")]
    text = metrics_response(Settings(logs=(write(tmp_path / "a", *lines),))).body.decode()
    assert "clusteruse_cores_used{" in text and values(text, queue="")["cores_used"] == 50


def test_a_hung_file_server_gets_an_answer_in_time(tmp_path, monkeypatch):
    released, settings = threading.Event(), Settings(logs=(tmp_path,))

    def hang(*_):
        released.wait(30)
        raise OSError("Stale file handle")

    def error():
        response = answer_response("summary", settings, NOBODY, QueryParams())
        assert response.status_code == 503
        return json.loads(response.body)["error"]

    monkeypatch.setattr(Site, "refresh", hang)
    with monkeypatch.context() as hurried:
        hurried.setattr(readings, "WAIT_SECONDS", 0.05)
        assert error() == "the logs are still being read"
        assert values(metrics_response(settings).body.decode()) == {"logs_up": 0}
    released.set()
    assert "Stale file handle" in error()


def test_a_slow_fault_holds_no_event_loop_and_shows_no_traceback(monkeypatch, capsys):
    loop_ran, sent = threading.Event(), []

    def faulty(*_):
        raise RuntimeError("free" if loop_ran.wait(5) else "held")

    async def send(message):
        sent.append(message)

    async def scrape():
        asyncio.get_running_loop().call_later(0.05, loop_ran.set)
        (route,) = (r for r in routes(Settings(), "", demo=False) if r.path == "/metrics")
        await route.app({"type": "http", "method": "GET", "headers": []}, None, send)

    monkeypatch.setattr("clusteruse.web.service.routes.metrics_response", faulty)
    # On a thread of its own, since Playwright keeps a loop running on this one.
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, scrape()).result()
    assert (sent[0]["status"], list(json.loads(sent[1]["body"]))) == (500, ["error"])
    assert capsys.readouterr().err.endswith("internal error in /metrics: RuntimeError('free')\n")
