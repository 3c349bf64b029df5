"""One command on Slurm's own daemons reaches a page whose core-hours equal sreport's.

Jobs, an outage and maintenance last a second or two. Every time in the database is then stretched
and moved back, so that they lasted for hours on the day before yesterday.
"""

import time
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support.browser import CLUSTERUSE, Dashboard, serving
from tests.support.capacity import capacity
from tests.support.slurm import local_slurm

pytestmark = [pytest.mark.slurm, pytest.mark.browser]

HOUR, STRETCH = 3600, 4000


def live_through_history(slurm):
    """Returns a time at which the first job was running. Node n2 is down throughout."""
    slurm.submit("--ntasks=3")
    slurm.submit("--ntasks=2")
    slurm.wait_for(lambda: slurm.jobs("%T") == ["RUNNING"] * 2, "two running jobs")
    moment = int(time.time()) + 1
    slurm.run("scontrol", "update", "nodename=n1", "state=drain", "reason=Fan 3")
    time.sleep(3)  # draining, which is not yet down
    slurm.empty()
    time.sleep(2)
    slurm.run("scontrol", "update", "nodename=n1", "state=resume")
    slurm.wait_until_idle()
    reservation = ("reservationname=repair", "start=now", "duration=10", "users=root")
    slurm.run("scontrol", "create", *reservation, "nodes=n1", "flags=maint")
    time.sleep(2)
    slurm.run("scontrol", "delete", "reservationname=repair")

    def is_over():
        end = slurm.run("sacctmgr", "-nP", "show", "reservation", "Format=End").strip()
        return end and datetime.fromisoformat(f"{end}Z") <= datetime.now(UTC)

    slurm.wait_for(is_over, "the end of the maintenance")
    return moment


def test_one_command_reaches_a_page_that_agrees_with_sreport(tmp_path, monkeypatch, browser):
    monkeypatch.setenv("TZ", "UTC")
    folder = tmp_path / "usage"
    with local_slurm(tmp_path / "slurm", accounting=True) as slurm:
        moment = live_through_history(slurm)
        hours = (int(time.time()) + 2 - moment) * STRETCH // HOUR
        start = (moment // HOUR - 48 - hours) * HOUR
        slurm.move_times(f"(CAST({{}} AS SIGNED) - {moment}) * {STRETCH} + {start}")
        start, end = (
            f"{datetime.fromtimestamp(t, UTC):%Y-%m-%dT%H:%M}"
            for t in (start, start + hours * HOUR)
        )
        slurm.run("sacctmgr", "-i", "rollup", start, end)
        report = ("cluster", "utilization", f"start={start}", f"end={end}", "-nP", "-t", "Seconds")
        row = slurm.run("sreport", *report, "format=Allocated,Down,PlannedDown,Reported")
        used, down, planned, reported = (int(cell) / HOUR for cell in row.split("|"))
        # sreport has the FUTURE node n3 as planned down. Here it is not installed.
        future = 8 * hours
        offline = down + planned - future
        assert used > 5 and down > 8 * hours + 8 and planned - future > 8

        command = [*CLUSTERUSE, "serve", folder, "--collect"]
        with serving(command, env=slurm.env) as url, browser.new_page() as tab:
            page = Dashboard(tab)
            page.page.goto(f"{url}/?page=capacity&from={start}&to={end}")
            expect(page.page.get_by_role("heading", name="local capacity")).to_be_visible()
            expect(page.text("History is still arriving").first).to_be_visible()
            expect(page.figure("Coverage")).to_have_text("100.0%")
            shown = {name: page.figure(name) for name in ("Offline", "Utilization")}
            expect(shown["Offline"]).to_have_text(f"{offline:,.0f}")
            expect(shown["Utilization"].first).to_have_text(f"{used / (reported - future):.1%}")

    ours = capacity("--config", folder / "clusteruse.toml", "--from", start, "--to", end)
    assert ours["core_hours"]["used"] == pytest.approx(used)
    assert ours["core_hours"]["offline"] == pytest.approx(offline)
    assert ours["unplanned_offline_core_hours"] == pytest.approx(down)
    assert ours["installed_core_hours"] == pytest.approx(reported - future)
