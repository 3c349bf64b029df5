"""`collect --gpus`, with a stand-in for nvidia-smi."""

import json
import os
import pwd
import signal
import socket
import subprocess
import sys
import time
from datetime import datetime

import pytest

from clusteruse.collect import gpus
from clusteruse.collect.gpus import Poller
from clusteruse.questions.gpus.board import board
from clusteruse.settings import Settings
from clusteruse.site import Site
from tests.support import smi
from tests.support.needs import real_data

ME, HOST = pwd.getpwuid(os.getuid()).pw_name, socket.gethostname()
TEN = datetime(2026, 3, 1, 10)
NO_SUCH_PID = 2**22 + 1  # above the kernel's largest
MEASURES = ("util_pct", "mem_used_mib", "mem_total_mib", "power_w", "temp_c")
# Counted by eye: each GPU's processes of type C or C+G. The outdated one lists none either way.
COMPUTE = {
    **dict.fromkeys(("a100-sxm4-v12", "gtx-1660-ti", "quadro-p400"), ("0",)),
    **dict.fromkeys(("rtx-3060-v12", "rtx-3080-v12"), ("0",)),
    **dict.fromkeys(("gtx-1070-ti", "nvidia_smi_outdated_gpu"), ("",)),
    "nvidia_smi_out_of_order": ("1", "1", "0", "0"),
    "nvidia_smi_sample": ("1", "1"),
    "rtx-4000-sff-ada-v13": ("2",),
    "tesla-t4": ("1",),
}


def gpu(*processes, name="NVIDIA L40S"):
    listed = "".join(
        f"<process_info><pid>{pid}</pid><type>{kind}</type>"
        f"<process_name>{command}</process_name></process_info>"
        for pid, kind, command in processes
    )
    return (
        f"<gpu><product_name>{name}</product_name><processes>{listed}</processes>"
        "<utilization><gpu_util>0 %</gpu_util></utilization></gpu>"
    )


def output(*gpus):
    return f"<nvidia_smi_log>{''.join(gpus)}</nvidia_smi_log>"


def read_back(host):
    dataset = Site(Settings(logs=(host.logs,))).refresh()
    assert dataset.skipped == []
    return dataset.gpus


@pytest.fixture
def poll(host, monkeypatch):
    monkeypatch.setenv("PATH", str(host.bin))
    return lambda at=TEN, timeout=20: Poller(host.logs, timeout).take(at)


@pytest.mark.parametrize("name", COMPUTE)
def test_real_outputs_come_back_through_the_store(host, poll, name):
    expected = json.loads(real_data("gpu/expected.json").read_text())[f"xml/{name}.xml"]["gpus"]
    host.script("nvidia-smi", f"[ \"$*\" = '-q -x' ] && cat '{real_data(f'gpu/xml/{name}.xml')}'")
    lines = poll().line.splitlines()
    assert tuple(line.split("processes=")[1].split(",")[0] for line in lines) == COMPUTE[name]
    rows = read_back(host).rows.to_dicts()
    for index, (row, wanted) in enumerate(zip(rows, expected, strict=True)):
        assert (row["time"], row["server"], row["device"]) == (TEN, HOST, str(index))
        assert (row["name"], bool(row["mig"])) == (wanted["name"], wanted["mig_mode"] == "Enabled")
        assert [row[key] for key in MEASURES] == pytest.approx([wanted[key] for key in MEASURES])


def test_who_holds_each_gpu(host):
    mine = os.getpid()
    gpus = (
        gpu((mine, "C", "python"), (mine, "C+G", "odd\x01name")),
        gpu((NO_SUCH_PID, "C", "")),
        gpu((mine, "G", "firefox"), (mine, "C+G", "/usr/bin/gnome-shell --wayland")),
    )
    host.prints("nvidia-smi", output(*gpus) + "\nWARNING: infoROM is corrupted")
    done = host.collect("--gpus")
    assert (done.returncode, done.stderr, done.stdout) == (0, "", host.logged())
    assert [file.name for file in host.logs.glob("*.log")] == [
        f"gpus-{HOST}-{done.stdout[:10]}.log"
    ]
    assert done.stdout.splitlines()[0][16:] == (
        f', host={HOST}, gpu=0, name="NVIDIA L40S", users="{ME}", processes=2, util_pct=0, '
        "mem_used_mib=, mem_total_mib=, power_w=, temp_c="
    )
    rows = read_back(host).rows.select("users", "in_use").rows()
    assert rows == [(ME, True), (None, True), (None, False)]


def test_no_name_can_end_its_value(host, poll, monkeypatch):
    monkeypatch.setattr(gpus, "owner_of", {"1": 'a "b", c', "2": "zoë"}.get)
    host.prints("nvidia-smi", output(gpu((1, "C", "x"), (2, "C", "x"), name='T4", gpu=9')))
    poll()
    rows = read_back(host).rows.select("device", "users", "name").rows()
    assert rows == [("0", "a%20%22b%22%2C%20c, zoë", "T4%22%2C gpu%3D9")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "fault"),
    [
        (None, "nvidia-smi is not on PATH"),
        ("echo 'No \"driver\", sorry'; exit 9", "nvidia-smi exited with 9: No driver sorry"),
        ("echo '<nvidia_smi_log><gpu>'", "nvidia-smi gave unreadable output: nvidia_smi_log gpu"),
        (f"echo '{output()}'", "nvidia-smi lists no GPU"),
        ("exec sleep 60", "nvidia-smi hung"),
    ],
)
def test_a_fault_is_recorded_and_reported(host, script, fault):
    if script:
        host.script("nvidia-smi", script)
    done = host.collect("--gpus", "--timeout", "1s" if "hung" in fault else "20s")
    assert done.returncode == 1
    assert done.stderr.startswith("clusteruse: nvidia-smi ") and done.stderr.count("\n") == 1
    assert host.logged()[16:] == f', host={HOST}, gpu=, fault="{fault}"\n'
    assert read_back(host).rows.select("device", "fault").rows() == [(None, fault)]


@pytest.mark.slow
def test_one_that_outlives_the_kill_is_not_joined_by_more(host, poll):
    """A process in a session of its own stands in for one that is stuck in the driver."""
    host.script("nvidia-smi", "setsid sleep 60 & echo $! >>started; wait")
    try:
        polls = [poll(timeout=1) for _ in range(2)]
    finally:
        with open("started") as file:
            started = file.read().split()
        for pid in started:
            os.kill(int(pid), signal.SIGKILL)
    assert len(started) == 1
    assert [each.line.endswith('fault="nvidia-smi hung"') for each in polls] == [True, True]
    host.prints("nvidia-smi", output(gpu()))
    assert not poll().failed


def test_a_line_cut_after_a_quote_is_not_taken_for_whole(host, poll):
    host.prints("nvidia-smi", output(gpu()))
    host.logs.mkdir(parents=True)
    cut = f'2026-03-01 09:59, host={HOST}, gpu=0, name="NVIDIA L40S"'
    (host.logs / f"gpus-{HOST}-2026-03-01.log").write_text(cut)
    poll()
    gpus = read_back(host)
    assert (gpus.rows["time"].to_list(), gpus.counts["rejected"]) == ([TEN], 1)


def test_every_carries_on_after_a_fault(host):
    host.script("nvidia-smi", f"[ -e ran ] || {{ touch ran; exit 9; }}; echo '{output(gpu())}'")
    process, deadline = host.start("--gpus", "--every", "1s"), time.monotonic() + 30
    while "gpu=0" not in host.logged() and time.monotonic() < deadline:
        time.sleep(0.05)
    process.terminate()
    assert process.wait(10) == 0
    assert read_back(host).rows["device"].to_list()[:2] == [None, "0"]


def test_flags_for_a_scheduler_are_refused(host):
    done = host.collect("--gpus", "--by-queue")
    assert (done.returncode, "cannot go with --by-queue" in done.stderr) == (2, True)


def test_polars_is_not_loaded(host):
    modules = "clusteruse.cli.collect, clusteruse.collect.gpus, clusteruse.collect.jobs"
    code = f"import sys, {modules}; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], env=host.env).returncode == 0


def board_of(host):
    return [(g.device, *g.shares) for g in board(Site(Settings(logs=(host.logs,))).refresh()).gpus]


@pytest.mark.parametrize("how", ["; exit 0", " >&2; exit 0", " >&2; exit 15"])
def test_a_gpu_without_a_handle_keeps_its_place(host, poll, how):
    lost = "Unable to determine the device handle for GPU1: 0000:02:00.0: Unknown Error"
    report = smi.xml(TEN, [smi.Card(0), smi.Card(2, 95)])
    host.script("nvidia-smi", f"echo '{report}'; echo '{lost}'{how}")
    done = poll()
    assert (done.failed, done.messages) == (True, ["GPU 1 is not reporting: Unknown Error"])
    assert board_of(host) == [("0", "FREE"), ("1", "not reporting"), ("2", "in use, user unknown")]


def test_a_gpu_that_drops_out_silently_or_shows_errors_is_never_free(host, poll):
    cards = [smi.Card(0, "GPU requires reset"), smi.Card(1), smi.Card(2)]
    for minute, listed in enumerate([cards, cards[::2]]):
        host.prints("nvidia-smi", smi.xml(TEN, listed))
        poll(TEN.replace(minute=minute))
    assert board_of(host) == [("0", "not reporting"), ("1", "not reporting"), ("2", "FREE")]
