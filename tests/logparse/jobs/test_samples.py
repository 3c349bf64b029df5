"""The synthetic files in log/sample/jobs."""

import pytest

from tests.support.logs import jobs
from tests.support.needs import ROOT

# Cores times hours, for each run that finished.
FIVE_JOBS = [64 * 2, 8 * 0.5, 16 * 1, 4 * 4, 128 * 1.5]
SAMPLES = {
    "pbs.log": FIVE_JOBS,
    "gridengine.log": FIVE_JOBS,
    "lsf.log": FIVE_JOBS,
    "swf.log": FIVE_JOBS,
    "sacct.log": [64 * 2, 8 * 0.5, 8 * 1, 16 * 1, 0],
    "sacct.json": [64 * 2, 16 * 1],
}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "runs"), SAMPLES.items())
def test_each_is_read_whole(name, runs):
    found = jobs(ROOT / "log" / "sample" / "jobs" / f"synthetic-{name}")
    assert (found["jobs"], found["core_hours"]) == (len(runs), sum(runs))
    assert found["rows"]["kept"] == found["rows"]["lines"]
