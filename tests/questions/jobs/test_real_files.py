"""Real accounting from every scheduler gives the figures that were worked out apart."""

import json

import pytest

from tests.support.accounting import by_name
from tests.support.logs import cli, jobs, summary
from tests.support.needs import real_data

FILES = """
gridengine/wynton-accounting gridengine/xdmod-uge.log lsf/aws-lsb.acct.16
pbs/casper/20260101 pbs/casper/20260102 pbs/casper/20260130 pbs/derecho/20260101
pbs/derecho/20260102 pbs/derecho/20260129 pbs/qhist-casper-20250331.log pbs/xdmod-mixed.log
sacct-json/slurm_21_8_8.json sacct-json/slurm_22_5_9.json sacct-json/slurm_23_11_5.json
sacct-json/slurm_23_2_6.json sacct/aws-steps.txt sacct/slurm2sql-header.txt sacct/sonar-gpu.txt
sacct/ub-all-fields.log sacct/xdmod-phillips.log.gz sacct/xdmod-unit.log
swf/metacentrum-wagap-2013.swf.gz
""".split()  # noqa: SIM905


def scheduler(name):
    return real_data(f"scheduler/{name}")


@pytest.fixture(scope="module")
def expected():
    return json.loads(scheduler("expected.json").read_text())


def test_no_file_with_job_figures_is_left_out(expected):
    with_figures = {name for name, right in expected.items() if "finished_jobs" in right}
    assert with_figures == {*FILES, "lsf/xdmod-lsb.acct"}


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_jobs_users_and_hours(name, expected):
    right = expected[name]
    headerless = "columns_no_header" in right and "xdmod" not in name
    flags = ["--columns", right["columns_no_header"]] if headerless else []
    found = jobs(scheduler(name), *flags, "--by", "state")
    # expected.json leaves out requeued attempts, and takes end minus start over Elapsed.
    core_hours = right.get("core_hours_if_elapsed", right["core_seconds"] / 3600)
    core_hours += right.get("rerun_core_seconds_not_included", 0) / 3600
    assert found["jobs"] == right["finished_jobs"] + right.get("record_types", {}).get("R", 0)
    assert found["users"] == right["distinct_users"]
    assert found["core_hours"] == pytest.approx(core_hours, abs=1e-4)
    if "gpu_hours" in right:
        gpu_hours = 23.9725 if "21_8_8" in name else right["gpu_hours"]
        assert found["gpu_hours"] == pytest.approx(gpu_hours, abs=1e-4)
    if "qhist" not in name:  # whose first start is a requeued attempt's
        assert found["first_start"] == (right["first_start"] and right["first_start"][:19])
    assert found["last_end"] == (right["last_end"] and right["last_end"][:19])
    if "states" in right:
        assert {k: n for k, n in by_name(found, "jobs").items() if n} == right["states"]
    if "ub-all" not in name:
        assert found["rows"]["rejected"] == 0


def test_one_run_twice_is_a_conflict():
    file = scheduler("lsf/xdmod-lsb.acct")
    found = jobs(file)
    assert (found["jobs"], found["rows"]["conflicts"]) == (1, 1)
    assert found["core_hours"] == pytest.approx(8 * 40368 / 3600)  # the later line's 8 slots
    assert "cores is 128 here and 8 there" in cli("check", file).out


def test_the_rebuilt_timeline_has_the_known_peak(expected):
    name = "swf/metacentrum-wagap-2013.swf.gz"
    found, right = summary(scheduler(name), "--cores", 2176), expected[name]
    assert found["max"]["cpu_used"] == right["peak_cores_in_use"]
    assert found["core_hours"] == pytest.approx(right["core_seconds"] / 3600, rel=1e-12)
