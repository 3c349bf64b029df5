import json

import pytest

from tests.support.needs import real_data
from tests.support.pilots import sessions


def flat(values, prefix=""):
    for key, value in values.items():
        yield from (
            flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
        )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["small-2022", "gpus-2023", "summit-2021", "units-2017"])
def test_the_reference_values(name, capsys):
    expected = json.loads(real_data("pilot/expected.json").read_text())[f"{name}.tar.gz"]
    (session,) = sessions(capsys, "stat", real_data(f"pilot/{name}.tar.gz"))
    (pilot,) = session["pilots"]
    del expected["computed_by"], expected["pilots"]
    if expected["agent_runtime_s"] is None:
        assert pilot["agent_runtime_source"] == "PMGR_ACTIVE"
        assert "no bootstrap events" in session["notes"][0]
        expected["agent_runtime_s"] = expected["pilot_state_s"]["PMGR_ACTIVE"]
    else:
        assert (pilot["agent_runtime_source"], session["notes"]) == ("bootstrap", [])
    if name == "gpus-2023":
        # The library loses the core or GPU that follows a lone one in a task's slots.
        for key in ("library_utilization_cpu", "library_utilization_gpu"):
            reference = expected.pop(key)
            assert pilot[key] == pytest.approx(reference, rel=0.007)
            assert pilot[key]["pct"] > reference["pct"]
    for found in (session | pilot, pilot | session):
        wanted = dict(flat({key: found[key] for key in expected}))
        assert wanted == pytest.approx(dict(flat(expected)), abs=0.01)
    spent = pilot["executing_core_s"] + sum(pilot["unused_core_s"].values())
    assert spent == pytest.approx(pilot["cores"] * pilot["agent_runtime_s"], rel=1e-9)
    # Two of the 2017 profiles end in the middle of a line.
    cut = [3420, 5268] if name == "units-2017" else []
    assert sorted(problem["line"] for problem in session["problems"]) == cut
