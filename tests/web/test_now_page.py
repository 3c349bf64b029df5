"""The Now page: what it says, and in a browser how it fits and outlives its server."""

import os
import re
import signal
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest
from playwright.sync_api import expect

from clusteruse.web.now.screen import screen_html
from tests.support import causes
from tests.support.browser import CLUSTERUSE, serving
from tests.support.logs import load, steady, write
from tests.support.pages import components, opened
from tests.web.service.site import PASSWORD, free_port, recent

CORES = "cpu_used=75, cpu_total=100"
FULL = (
    f"{CORES}, gpu_used=1, gpu_total=8, nodes_running=6, nodes_total=10, nodes_offline=3, "
    "jobs_running=12, jobs_queued=9, jobs_held=2"
)


def text_of(html):
    return " ".join(unescape(re.sub(r"<svg.*</svg>|<[^>]*>", " ", html)).split())


def screen(folder, **settings):
    dataset = load(folder, timezone="Africa/Johannesburg", **settings)
    return text_of(screen_html(dataset, dataset.choose(), [], demo=False, kiosk=True))


def with_causes(folder, *lines):
    """Samples from 10:00 to 12:00 on the day of the causes."""
    write(folder / "a.log", *steady("2025-06-06 10:00", 25, pairs=FULL))
    write(folder / "why.jsonl", *lines)
    return folder


def three_down(folder, reason="fan"):
    return with_causes(
        folder,
        causes.down("11:00", "n1", reason, since="09:00"),
        causes.down("11:00", "n2", reason, since="10:00"),
        causes.down("11:30", "g7", "memory", since="11:30"),
        causes.listed("11:30", 3),
        causes.waiting("11:00", {"Licenses": 9}),
        causes.waiting("12:00", {"Priority": 6, "Resources": 3, "JobHeldUser": 2}),
    )


def test_the_figures_the_queue_and_the_nodes(tmp_path):
    assert screen(three_down(tmp_path)).partition("As of ")[2] == (
        "2025-06-06 12:00 Cores in use 75.0% 75 of 100 GPUs in use 12.5% 1 of 8 "
        "Nodes in use 60.0% 6 of 10 9 jobs queued 2 held 12 running "
        "6 Jobs of higher priority go first 3 Not enough free cores, memory or GPUs "
        "2 Held by its owner 3 nodes down 2 fan n[1-2] over 2.0 h 1 memory g7 30 min "
        # 25 of a day's 288 samples.
        "Cores in use, last 24 hours utilization 75.0% · coverage 8.7% "
        "Jobs queued, last 24 hours mean 9"
    )


def test_a_long_list_still_adds_up(tmp_path):
    down = [causes.down("12:00", f"n{n}", f"fault {n}", since="11:00") for n in range(7)]
    said = screen(with_causes(tmp_path, *down, causes.listed("12:00", 7)))
    assert "7 nodes down 1 fault 0" in said
    assert "1 fault 2 n2 60 min 4 For 4 other reasons" in said


def test_causes_that_are_no_longer_recorded_are_not_shown_as_current(tmp_path):
    lines = causes.down("10:00", "n1"), causes.listed("10:00", 1)
    said = screen(with_causes(tmp_path, *lines, causes.waiting("10:00", {"Priority": 9})))
    assert "12 running 3 nodes offline Cores" in said


def test_reasons_are_withheld_with_anonymize(tmp_path):
    key = write(tmp_path / "key", "0123456789abcdef" * 4)
    key.chmod(0o600)
    said = screen(three_down(tmp_path / "logs", "ask ana"), anonymize=True, anonymize_key_file=key)
    assert "3 nodes down 3 " in said
    assert "ask ana" not in said


def test_markup_in_a_reason_stays_text(tmp_path):
    assert '2 "><b>fan</b> n[1-2]' in screen(three_down(tmp_path, '"><b>fan</b>'))


@pytest.mark.parametrize(
    "pairs, shown",
    [
        (f"{CORES}, gpu_used=0, gpu_total=0", "Cores in use 75.0% 75 of 100 Cores in use, last"),
        ("cpu_percent=40%", "Cores in use 40.0% Cores in use, last 24 hours"),
        ("cpu_used=1200", "Cores in use 1,200 Cores in use, last 24 hours mean 1,200"),
        ("jobs_running=1", "1 job running"),
        ("jobs_exiting=5", "These samples count nothing in use, queued or down."),
    ],
)
def test_what_a_site_does_not_have_is_not_shown(tmp_path, pairs, shown):
    said = screen(write(tmp_path / "a.log", *steady("2025-06-06 10:00", 1, pairs=pairs)))
    assert said.partition("10:00 ")[2].startswith(shown)
    assert not re.search("GPUs in|Nodes|nodes (down|offline)|jobs? queued|unknown", said)


def test_what_one_sample_lacks_is_unknown(tmp_path):
    said = screen(write(tmp_path / "a.log", *recent(FULL, CORES)))
    assert "GPUs in use unknown Nodes in use unknown Jobs queued: unknown" in said


@pytest.mark.parametrize("age, shown", [(1, "25.0% 1 of 4"), (600, "unknown")])
def test_gpu_readings_stand_in_while_they_are_fresh(tmp_path, age, shown):
    time = f"{datetime.now(UTC) - timedelta(minutes=age):%Y-%m-%dT%H:%M:%SZ}"
    rows = (f"{time},g1,{n},{user}" for n, user in enumerate(("ana", "", "", "")))
    write(tmp_path / "gpus.csv", "timestamp,server,device,username", *rows)
    write(tmp_path / "a.log", *recent(CORES, CORES))
    assert f"GPUs in use {shown}" in screen(tmp_path)


def test_gpus_that_do_not_report_are_not_counted_as_free(tmp_path):
    def row(server, minutes, user):
        return f"{datetime.now(UTC) - timedelta(minutes=minutes):%FT%TZ},{server},0,{user}"

    header = "timestamp,server,device,username"
    write(tmp_path / "gpus.csv", header, row("g1", 1, "ana"), row("g2", 600, ""))
    write(tmp_path / "a.log", *recent(CORES, CORES))
    assert "GPUs in use ≥ 50.0% 1 of 2 · 1 unknown" in screen(tmp_path)


def test_the_chart_has_the_levels_of_the_day_and_leaves_a_gap_blank(tmp_path):
    night = steady("2025-06-06 00:00", 6 * 12, pairs="cpu_used=25, cpu_total=100")
    dataset = load(write(tmp_path / "a.log", *night, *steady("2025-06-06 12:00", 12 * 12)))
    html = screen_html(dataset, dataset.choose(), [], demo=False, kiosk=True)
    lines = re.findall(r'class="line"[^>]* d="M([\d.]+) ([\d.]+)[^"]*H([\d.]+)"', html)
    # Left, level and right, in a box that is 1,000 wide and 160 down.
    assert [tuple(map(float, line)) for line in lines] == [(0, 120, 250), (500, 80, 1000)]


@pytest.mark.parametrize(
    "last, age, alert",
    [
        (CORES, 14, None),
        (CORES, 180, "the newest sample is 3 hours old"),
        (CORES, -180, "the newest sample is 3 hours in the future"),
        ("cpu_used=, cpu_total=", 2, "the scheduler does not answer"),
        ("cpu_used=0, cpu_total=0", 2, "the scheduler does not answer"),
    ],
)
def test_old_figures_are_called_stale(tmp_path, last, age, alert):
    said = screen(write(tmp_path / "a.log", *recent(CORES, CORES, last, age=age)))
    assert re.findall("Stale: (.*) No connection", said) == [alert] * bool(alert)
    assert "Cores in use 75.0%" in said


@pytest.mark.slow
def test_the_link_chooses_the_series_and_a_kiosk_says_when_it_is_missing(tmp_path):
    def shown(**url):
        page = opened(tmp_path, page="now", **url)
        (sent,) = components(page, "now")
        return page, text_of(sent["html"])

    write(tmp_path / "a.log", *recent(f"cluster=a, {CORES}"))
    write(tmp_path / "b.log", *recent("cluster=b, queue=gpu, cpu_used=1, cpu_total=4"))
    page, said = shown(cluster="b", queue="gpu")
    assert (page.title[0].value, "25.0% 1 of 4" in said) == (r"b \/ gpu now", True)
    assert "(?page=now&kiosk=1&cluster=b&queue=gpu)" in page.markdown[0].value
    page, said = shown(cluster="gone", kiosk="1")
    assert said.endswith("The logs hold no gone. This is a.")
    assert page.query_params["kiosk"] == "1"


@pytest.fixture
def wall(browser):
    """Not a `viewer`, since a lost connection fills the console."""
    with browser.new_context(viewport={"width": 1920, "height": 1080}) as context:
        yield context.new_page()


@pytest.mark.browser
def test_the_fullest_screen_fits_a_wall_and_a_phone(serve, wall, tmp_path):
    down = [
        causes.down("12:00", f"gpu-node-a100-{n:03}.hpc.example.org", f"{n % 9} {'long ' * 40}")
        for n in range(400)
    ]
    codes = ("Priority", "Resources", "DependencyNeverSatisfied", "Licenses", "BeginTime")
    queue = causes.waiting("12:00", dict.fromkeys(codes, 123_456))
    url = serve(with_causes(tmp_path, *down, causes.listed("12:00", 400), queue))
    wall.goto(f"{url}/?page=now&kiosk=1&cluster=gone")
    expect(wall.locator(".screen .alert")).to_be_visible(timeout=60_000)
    expect(wall.locator(".screen footer")).to_be_in_viewport(ratio=1)
    expect(wall.locator(".screen li")).to_have_count(8)
    assert wall.locator(".frame").bounding_box() == {"x": 0, "y": 0, "width": 1920, "height": 1080}
    controls = wall.locator(":is(button, a, input, summary):visible")
    assert controls.evaluate_all("(all) => all.map((each) => each.outerHTML)") == []
    assert wall.locator(".plot").first.bounding_box()["height"] > 90
    sizes = "(all) => all.map((each) => parseFloat(getComputedStyle(each).fontSize))"
    assert min(wall.locator(".screen :is(b, small, h2, text, footer)").evaluate_all(sizes)) > 25
    spills = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).length"
    for width, height in ((1920, 1080), (1280, 720), (390, 844)):
        wall.set_viewport_size({"width": width, "height": height})
        assert wall.locator(".frame, .screen section").evaluate_all(spills) == 0


@pytest.mark.browser
def test_a_kiosk_shows_a_lost_server_and_recovers_without_the_password(wall, tmp_path):
    log, port = write(tmp_path / "a.log", *recent(CORES, CORES, age=6)), free_port()
    lost, cores = wall.get_by_text("No connection to the server"), wall.locator(".figure b")

    def server():
        command = [*CLUSTERUSE, "serve", log, "--base-path", "/usage"]
        return serving(command, port=port, env=os.environ | {"CLUSTERUSE_PASSWORD": PASSWORD})

    with server() as url:
        wall.goto(view := f"{url}/usage/?page=now&kiosk=1")
        wall.get_by_label("Password").fill(PASSWORD)
        wall.get_by_role("button", name="Sign in").click()
        expect(cores).to_have_text("75.0%", timeout=60_000)
        expect(lost).to_be_hidden()
    expect(lost).to_be_visible()
    expect(wall.locator(".gauges")).to_have_css("opacity", "0.4")

    write(log, *recent(CORES, CORES, "cpu_used=10, cpu_total=100", age=1))
    with server():
        expect(cores).to_have_text("10.0%", timeout=60_000)
        expect(lost).to_be_hidden()
        assert wall.url == view


@pytest.mark.browser
def test_a_connection_that_dies_silently_is_shown_and_replaced(serve, wall, tmp_path):
    log, cut = write(tmp_path / "a.log", *recent(CORES, CORES, age=6)), []
    lost, sockets = wall.get_by_text("No connection to the server"), []

    def relay(socket):
        sockets.append(socket)
        socket.connect_to_server().on_message(lambda sent: socket in cut or socket.send(sent))

    wall.route_web_socket("**/_stcore/stream", relay)
    wall.clock.install()
    url = serve(log)
    wall.goto(f"{url}/?page=now")
    expect(wall.locator(".figure b")).to_have_text("75.0%", timeout=60_000)
    expect(wall.get_by_role("button", name="Sign out")).to_have_count(0)
    cut += sockets
    os.kill(url.pid, signal.SIGSTOP)
    try:
        write(log, *recent(CORES, CORES, "cpu_used=10, cpu_total=100", age=1))
        wall.clock.fast_forward(3 * 86_400_000)
        expect(lost).to_be_visible()
    finally:
        os.kill(url.pid, signal.SIGCONT)
    expect(wall.locator(".figure b")).to_have_text("10.0%", timeout=60_000)
    expect(lost).to_be_hidden()
