import signal
import subprocess
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from clusteruse.collect import running
from clusteruse.collect.running import run_command
from clusteruse.collect.stopping import Stopped, stop_on_signals


class FakeTime:
    def __init__(self, start):
        self.now = datetime.fromisoformat(start).timestamp()
        self.set_back = 0

    def time(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds + 0.01 - self.set_back  # every real sleep overshoots
        self.set_back = 0


@pytest.fixture
def stamps(monkeypatch):
    def run(start, every, zone, durations, set_back=0):
        fake = FakeTime(start)
        fake.set_back = set_back
        monkeypatch.setattr(running, "time", fake)
        monkeypatch.setattr(running, "pause", fake.sleep)
        times = running.sample_times(every, ZoneInfo(zone))
        seen = []
        for duration in durations:
            seen.append(f"{next(times):%H:%M:%S}")
            fake.now += duration
        return seen

    return run


def test_starts_at_once_then_keeps_to_the_clock_and_skips_what_it_missed(stamps):
    seen = stamps("2025-01-01T10:03:17Z", 300, "UTC", [2, 40, 400, 0])
    assert seen == ["10:03:17", "10:05:00", "10:10:00", "10:20:00"]


def test_does_not_drift(stamps):
    assert stamps("2025-01-01T00:00:00Z", 60, "UTC", [7.3] * 1001)[-1] == "16:40:00"


def test_hours_are_those_of_the_wall_clock(stamps):
    seen = stamps("2025-01-01T10:00:00Z", 3600, "Asia/Kolkata", [1, 1, 1])
    assert seen == ["15:30:00", "16:00:00", "17:00:00"]


def test_the_repeated_autumn_hour_is_sampled_twice(stamps):
    seen = stamps("2025-10-26T00:00:00Z", 1800, "Europe/Berlin", [1] * 5)
    assert seen == ["02:00:00", "02:30:00", "02:00:00", "02:30:00", "03:00:00"]


def test_a_clock_set_back_causes_no_long_silence(stamps):
    seen = stamps("2025-01-01T10:01:00Z", 300, "UTC", [1, 1], set_back=7200)
    assert seen == ["10:01:00", "08:05:00"]


def test_a_stop_while_a_command_starts_still_ends_it(monkeypatch):
    started, popen = [], subprocess.Popen

    def interrupted(*arguments, **options):
        started.append(popen(*arguments, **options))
        signal.raise_signal(signal.SIGTERM)
        return started[0]

    monkeypatch.setattr(subprocess, "Popen", interrupted)
    with pytest.raises(Stopped), stop_on_signals():
        run_command(["/bin/sleep", "20"], {}, time.monotonic() + 30)
    assert started[0].poll() == -signal.SIGKILL
