"""A synthetic session with two pilots, small enough to work out by eye.

Times are seconds after T0. pilot.0000 holds 4 cores and 2 GPUs from 10 to 110, and pilot.0001
holds 2 cores from 50 to 100.

    task  pilot  cores  GPUs  executes   final
    0     0      2      1     20 to 60   DONE at 61
    1     0      2      0     20 to 40   DONE at 41
    2     0      4      2     70 to 80   FAILED at 81
    3     1      1      0     55 to 95   DONE at 96
"""

import json

from clusteruse.cli import run

T0 = 1_700_000_000
SESSION = "rp.session.login.alice.019675.0000"
PASSWORD = "s3cr3t"
PILOTS = {"pilot.0000": (4, 2, 10, 110), "pilot.0001": (2, 0, 50, 100)}
TASKS = {
    "task.000000": ("pilot.0000", 2, 1, 20, 60, "DONE"),
    "task.000001": ("pilot.0000", 2, 0, 20, 40, "DONE"),
    "task.000002": ("pilot.0000", 4, 2, 70, 80, "FAILED"),
    "task.000003": ("pilot.0001", 1, 0, 55, 95, "DONE"),
}


def line(time, event, uid, state="", *, old=False):
    if old:
        state = state.replace("TMGR", "UMGR")
        return f"{T0 + time:.4f},comp:MainThread,{uid},{state},{event},a, b\n"
    return f"{T0 + time:.4f},{event},comp,MainThread,{uid},{state},a, b\n"


def profiles(*, old=False, tasks=TASKS):
    files = {"tmgr.0000.prof": "", "pmgr.0000.prof": ""}

    def changes(uid, **times):
        return "".join(line(at, "advance", uid, state, old=old) for state, at in times.items())

    for uid, (_, _, start, stop) in PILOTS.items():
        files["pmgr.0000.prof"] += changes(
            uid, NEW=0, PMGR_ACTIVE_PENDING=2, PMGR_ACTIVE=start + 4, CANCELED=stop - 2
        )
        files[f"{uid}/agent.0.prof"] = ""
        files[f"{uid}/bootstrap_0.prof"] = line(start, "bootstrap_0_start", uid, old=old) + line(
            stop, "bootstrap_0_stop", uid, old=old
        )
    for uid, (pilot, _, _, start, stop, final) in tasks.items():
        files["tmgr.0000.prof"] += changes(uid, NEW=1, TMGR_SCHEDULING=3, **{final: stop + 1})
        files[f"{pilot}/agent.0.prof"] += changes(
            uid,
            AGENT_SCHEDULING=PILOTS[pilot][2] + 5,
            AGENT_EXECUTING=start,
            AGENT_STAGING_OUTPUT_PENDING=stop,
        )
    return files


def dump(tasks=TASKS):
    url = f"mongodb://alice:{PASSWORD}@db.invalid:27017/rp"
    return {
        "session": [{"uid": SESSION, "cfg": {"dburl": url, "password": PASSWORD}}],
        "pmgr": [{"uid": "pmgr.0000"}],
        "tmgr": [{"uid": "tmgr.0000"}],
        "pilot": [
            {
                "uid": uid,
                "logfile": f"connecting to {url} failed",
                "description": {"resource": "site.big", "cores": cores, "gpus": gpus},
            }
            for uid, (cores, gpus, _, _) in PILOTS.items()
        ],
        "task": [
            {
                "uid": uid,
                "pilot": pilot,
                "state": final,
                "description": {"ranks": 1, "cores_per_rank": cores, "gpus_per_rank": gpus},
            }
            for uid, (pilot, cores, gpus, _, _, final) in tasks.items()
        ],
    }


def session_files(tasks=TASKS):
    return profiles(tasks=tasks) | {f"{SESSION}.json": dump(tasks)}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def sessions(capsys, *arguments):
    assert run(["pilots", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)["sessions"]
