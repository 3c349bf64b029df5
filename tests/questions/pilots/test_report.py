"""The session of tests/support/pilots.py, whole and in pieces."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.support.pilots import SESSION, T0, TASKS, dump, line, profiles, session_files

JSON, AGENT = f"{SESSION}.json", "pilot.0000/agent.0.prof"


def only(figures, *keys):
    return [figures[key] for key in keys]


def without(text, *words):
    return "".join(each for each in text.splitlines(True) if not all(w in each for w in words))


def test_each_pilot_is_credited_with_its_own_tasks(stat):
    session = stat(session_files())
    assert only(session, "tasks", "t_0", "t_h", "t_x", "t_xy", "span_s") == [4, T0, 20, 76, 50, 110]
    assert session["core_utilization_pct"] == 40  # 160 + 40 of 400 + 100
    assert session["notes"] == session["problems"] == []
    big, small = session["pilots"]
    keys = ("tasks", "sum_task_cores", "task_rate_per_s", "agent_runtime_s", "executing_core_s")
    assert only(big, *keys) == [3, 8, 3 / 50, 100, 80 + 40 + 40]
    assert only(small, *keys) == [1, 1, None, 50, 40]
    assert only(big, "core_utilization_pct", "gpu_utilization_pct") == [40, 30]
    assert only(small, "core_utilization_pct", "gpu_utilization_pct") == [40, None]
    assert big["pilot_state_s"] == {"NEW": 2, "PMGR_ACTIVE_PENDING": 12, "PMGR_ACTIVE": 94}
    assert big["task_state_s"]["AGENT_SCHEDULING"] == approx(
        {"n": 3, "mean": 65 / 3, "std": 50 * 2**0.5 / 3}  # 5, 5 and 55
    )
    assert big["unused_core_s"] == approx(
        {"start_up": 40, "between_tasks": 40 + 40, "tail": 120, "unknown": 0}
    )
    assert small["summary"].startswith("Most of the unused core time (83.3%) went to the tail")
    assert small["summary"].endswith("never used over 50% of the cores at once.")
    assert big["summary"].endswith("after the last task had started.")


def test_the_earliest_report_counts_and_only_a_change_of_state(stat):
    files = session_files()
    files["late.prof"] = (
        line(30, "advance", "task.000000", "AGENT_EXECUTING")
        + line(11, "get", "task.000000", "AGENT_EXECUTING")
        + line(25, "advance", "task.000000", "CANCELED")
    )
    files["radical.entk.wfprocessor.0000.prof"] = line(120, "advance", "task.000001", "EXECUTED")
    files["radical.entk.wfprocessor.0000.prof"] += line(2, "advance", "task.000003", "DONE")
    session = stat(files)
    assert only(session, "t_h", "t_x", "span_s", "problems") == [20, 76, 120, []]
    assert session["pilots"][0]["task_state_s"]["AGENT_STAGING_OUTPUT_PENDING"]["mean"] == 1


def test_without_profiles_only_sizes_are_known(stat):
    session = stat({JSON: dump()})
    assert only(session, "tasks", "t_0", "span_s", "core_utilization_pct") == [4, None, None, None]
    keys = ("cores", "sum_task_cores", "executing_core_s", "agent_runtime_s", "unused_core_s")
    assert only(session["pilots"][0], *keys) == [4, 8, None, None, None]
    assert "no times are known" in session["notes"][0]


def test_without_json_only_times_are_known(stat):
    session = stat(profiles())
    keys = ("tasks", "t_xy", "agent_runtime_s", "cores", "sum_task_cores", "executing_core_s")
    assert only(session["pilots"][0], *keys) == [3, 50, 100, None, None, None]
    assert session["notes"] == [
        "No JSON describes the pilots and tasks, so their sizes are unknown."
    ]


def test_with_no_word_of_tasks_their_number_is_unknown(stat):
    session = stat(profiles(tasks={}) | {"pmgr.0000.json": {"uid": "p", "pilots": dump()["pilot"]}})
    keys = ("cores", "tasks", "sum_task_cores", "core_utilization_pct")
    assert [session["tasks"], *only(session["pilots"][0], *keys)] == [None, 4, None, None, None]
    assert session["notes"] == ["No JSON describes the tasks, so their sizes are unknown."]


def test_without_an_agents_profiles_its_pilot_is_unknown_and_not_idle(stat):
    files = session_files()
    del files[AGENT]
    session = stat(files)
    assert [pilot["core_utilization_pct"] for pilot in session["pilots"]] == [None, 40]
    assert session["core_utilization_pct"] is None
    assert "3 tasks with no recorded start" in session["notes"][0]


def test_a_task_that_ran_on_no_known_pilot_leaves_both_in_doubt(stat):
    files = session_files()
    files["client.prof"] = files.pop("pilot.0001/agent.0.prof")
    del files[JSON]["task"][3]["pilot"]
    session = stat(files)
    assert [pilot["core_utilization_pct"] for pilot in session["pilots"]] == [None, None]
    assert session["notes"][0] == "No pilot is recorded for 1 task."


def test_without_bootstrap_events_the_active_time_stands_in(stat):
    files = session_files()
    del files["pilot.0000/bootstrap_0.prof"]
    session = stat(files)
    keys = ("agent_runtime_s", "agent_runtime_source", "core_utilization_pct")
    assert only(session["pilots"][0], *keys) == [94, "PMGR_ACTIVE", approx(16_000 / 376)]
    assert "PMGR_ACTIVE" in session["notes"][0]


def test_a_crash_leaves_the_time_of_running_tasks_unknown(stat):
    files = {
        name: "".join(each for each in text.splitlines(True) if float(each[:15]) < T0 + 45)
        for name, text in profiles().items()
    }
    described = dump()
    for task in described["task"]:
        del task["state"]
    session = stat(files | {JSON: described})
    big, small = session["pilots"]
    assert only(big, "agent_runtime_s", "agent_runtime_source") == [30, "last_record"]
    assert big["executing_core_s"] == 40
    assert big["unused_core_s"] == {"start_up": 40, "between_tasks": 0, "tail": 0, "unknown": 40}
    assert only(small, "agent_runtime_s", "pilot_last_state") == [None, "PMGR_ACTIVE_PENDING"]
    said = " ".join(session["notes"])
    assert "No final state is recorded for 3 tasks" in said
    assert "1 task with no recorded stop, so its utilization is a lower bound" in said


def test_a_pilot_that_stayed_in_the_queue_does_not_hide_the_other(stat):
    tasks = {uid: task for uid, task in TASKS.items() if task[0] == "pilot.0000"}
    files = session_files(tasks)
    del files["pilot.0001/bootstrap_0.prof"]
    files["pmgr.0000.prof"] = without(files["pmgr.0000.prof"], "pilot.0001,PMGR_ACTIVE,")
    session = stat(files)
    assert only(session, "core_utilization_pct", "notes") == [40, ["pilot.0001 never started."]]


def test_times_that_do_not_fit_are_not_split(stat):
    files = session_files()
    files["pilot.0000/bootstrap_0.prof"] = line(50, "bootstrap_0_start", "pilot.0000") + line(
        150, "bootstrap_0_stop", "pilot.0000"
    )
    files["clocks.prof"] = "".join(
        f"{T0},sync_abs,c,MainThread,,,{host}:10.0.0.1:{T0 + offset}.0:{T0}.0:ntp\n"
        for host, offset in (("login", 0), ("node", 40))
    )
    session = stat(files)
    assert session["pilots"][0]["unused_core_s"] is None
    assert "the times disagree" in session["pilots"][0]["summary"]
    assert "clocks differ by 40 s" in session["notes"][0]
    assert "outside its lifetime" in session["notes"][1]


@pytest.mark.parametrize(
    ("description", "cores", "gpu_seconds"),
    [
        ({"ranks": 2, "cores_per_rank": 1, "gpus_per_rank": 0.25, "cpu_processes": 0}, 2, 20),
        ({"cpu_processes": 2, "cpu_threads": 1, "gpu_processes": 1, "ranks": 0}, 2, 80),
        ({"cores": 2}, 2, 0),
        ({}, 1, 0),
    ],
)
def test_each_release_names_sizes_its_own_way(stat, description, cores, gpu_seconds):
    files = session_files()
    files[JSON]["task"][3]["description"] = description
    small = stat(files)["pilots"][1]
    assert only(small, "sum_task_cores", "executing_gpu_s") == [cores, gpu_seconds]


def test_a_function_in_a_worker_is_not_counted_twice(stat):
    files = session_files(TASKS | {"task.000004": ("pilot.0001", 1, 0, 60, 70, "DONE")})
    files[JSON]["task"][4]["description"]["mode"] = "task.function"
    assert only(stat(files)["pilots"][1], "tasks", "executing_core_s") == [2, 40]


@pytest.mark.slow
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(15, 80), st.integers(0, 29)), min_size=1, max_size=4))
def test_the_split_is_that_of_counting_each_second(stat, runs):
    tasks = {
        f"task.{n}": ("pilot.0000", 1, 0, at, at + s, "DONE") for n, (at, s) in enumerate(runs)
    }
    first, last = min(runs)[0], max(runs)[0]
    idle = {"start_up": 0, "between_tasks": 0, "tail": 0, "unknown": 0}
    for second in range(10, 110):
        part = "start_up" if second < first else "between_tasks" if second < last else "tail"
        idle[part] += 4 - sum(at <= second < at + seconds for at, seconds in runs)
    assert stat(session_files(tasks))["pilots"][0]["unused_core_s"] == approx(idle, abs=1e-6)


@pytest.mark.parametrize("state", ["CANCELED", "AGENT_STAGING_INPUT_PENDING", None])
@pytest.mark.parametrize("bound", [True, False])
def test_a_crash_that_lost_the_agents_profiles_is_unknown_and_not_idle(stat, state, bound):
    files = session_files()
    del files[AGENT], files["pilot.0001/agent.0.prof"]
    files["tmgr.0000.prof"] = without(without(files["tmgr.0000.prof"], "DONE"), "FAILED")
    for task in files[JSON]["task"]:
        task |= {"state": state} | ({} if bound else {"pilot": None})
    session = stat(files)
    assert [pilot["core_utilization_pct"] for pilot in session["pilots"]] == [None, None]
    assert "records are missing" in session["pilots"][0]["summary"]


def test_a_stop_before_its_start_takes_nothing_from_the_others(stat):
    session = stat(session_files(TASKS | {"task.000002": ("pilot.0000", 4, 2, 70, 60, "DONE")}))
    assert session["pilots"][0]["executing_core_s"] == 80 + 40
    assert "1 task whose stop is before the start" in session["notes"][1]


def test_more_gpu_time_than_was_held_is_noted(stat):
    session = stat(session_files(TASKS | {"task.000001": ("pilot.0000", 2, 17, 20, 40, "DONE")}))
    assert session["pilots"][0]["gpu_utilization_pct"] == 200  # 40 + 340 + 20 of 200
    assert "more GPU time than it held" in session["notes"][0]
