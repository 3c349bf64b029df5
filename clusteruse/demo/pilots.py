"""Synthetic RADICAL-Pilot sessions: bags of tasks, scheduled first come, first served."""

import heapq
import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

_HEADER = "#time,event,comp,thread,uid,state,msg\n"
_BOOTSTRAP, _WIND_UP, _HAND_OVER = 150.0, 20.0, 1.5


class Task(NamedTuple):
    cores: int
    gpus: int
    seconds: float
    fails: bool = False


class Pilot(NamedTuple):
    cores: int
    gpus: int
    queued: float  # seconds in the batch queue
    tasks: list[Task]


def write_pilots(logs: Path, now: int) -> None:
    draw = random.Random(7)

    def bag(number: int, cores: int, gpus: int, seconds: float, spread: float) -> list[Task]:
        lengths = (seconds * draw.lognormvariate(0, spread) for _ in range(number))
        return [Task(cores, gpus, length, draw.random() < 0.03) for length in lengths]

    folder, day = logs / "pilots", now // 86_400
    sweep = [Pilot(256, 0, queued, bag(150, 8, 0, 240, 0.15)) for queued in (300, 1100)]
    write_session(folder, f"rp.session.demo.synthetic.{day - 1:06}.0000", now - 86_400, sweep)
    mixed = bag(220, 8, 1, 420, 0.45) + bag(260, 16, 0, 300, 0.4)
    draw.shuffle(mixed)
    stragglers = bag(5, 8, 1, 1500, 0.2)
    pilot = Pilot(768, 32, 840, mixed + stragglers)
    write_session(folder, f"rp.session.demo.synthetic.{day:06}.0000", now - 10_800, [pilot])


def write_session(parent: Path, session: str, start: float, pilots: list[Pilot]) -> Path:
    """Write a session in the layout without MongoDB, and return its folder."""
    folder, client = parent / session, list[str]()
    described: list[dict[str, Any]] = []
    tasks: dict[str, Any] = {}
    for number, pilot in enumerate(pilots):
        uid, begun, agent = f"pilot.{number:04}", start + 10 + pilot.queued, list[str]()
        active = end = begun + _BOOTSTRAP
        for task, launch in zip(pilot.tasks, schedule(pilot, active + 1), strict=True):
            name, stop = f"task.{len(tasks):06}", launch + task.seconds
            final, end = "FAILED" if task.fails else "DONE", max(end, stop)
            size = {"ranks": 1, "cores_per_rank": task.cores, "gpus_per_rank": task.gpus}
            tasks[name] = {"uid": name, "pilot": uid, "state": final, "description": size}
            sent = {"NEW": start + 2, "AGENT_STAGING_INPUT_PENDING": start + 6}
            client += _changes("tmgr.0000", name, sent | {final: stop + 2.5})
            states = {"AGENT_SCHEDULING_PENDING": active + 0.4, "AGENT_SCHEDULING": active + 0.5}
            states |= {"AGENT_EXECUTING": launch, "AGENT_STAGING_OUTPUT_PENDING": stop}
            agent += _changes("agent_0", name, states | {"TMGR_STAGING_OUTPUT_PENDING": stop + 0.3})
        states = {"NEW": start, "PMGR_LAUNCHING": start + 1, "PMGR_ACTIVE_PENDING": start + 10}
        client += _changes("pmgr.0000", uid, states | {"PMGR_ACTIVE": active, "DONE": end + 10})
        events = {"bootstrap_0_start": begun, "bootstrap_0_stop": end + _WIND_UP}
        bootstrap = (f"{at:.4f},{e},bootstrap_0,MainThread,{uid},,\n" for e, at in events.items())
        _write(folder / uid / "bootstrap_0.prof", bootstrap)
        _write(folder / uid / "agent_0.prof", agent)
        size = {"cores": pilot.cores, "gpus": pilot.gpus}
        description = {"resource": "synthetic.cluster", **size}
        described.append({"uid": uid, "state": "DONE", "description": description})
    _write(folder / f"{session}.prof", client)
    for name, content in (
        (f"{session}.reg", {"cfg": {"sid": session}}),
        ("pmgr.0000", {"uid": "pmgr.0000", "pilots": described}),
        ("tmgr.0000", {"uid": "tmgr.0000", "tasks": tasks}),
    ):
        (folder / f"{name}.json").write_text(json.dumps(content) + "\n")
    return folder


def schedule(pilot: Pilot, now: float) -> Iterator[float]:
    """Yield the time at which each of a pilot's tasks starts."""
    cores, gpus, running = pilot.cores, pilot.gpus, list[tuple[float, int, int]]()
    for task in pilot.tasks:
        while cores < task.cores or gpus < task.gpus:
            end, freed, freed_gpus = heapq.heappop(running)
            now, cores, gpus = max(now, end + _HAND_OVER), cores + freed, gpus + freed_gpus
        now, cores, gpus = now + 0.02, cores - task.cores, gpus - task.gpus
        heapq.heappush(running, (now + task.seconds, task.cores, task.gpus))
        yield now


def _changes(component: str, uid: str, states: dict[str, float]) -> list[str]:
    return [f"{at:.4f},advance,{component},MainThread,{uid},{s},\n" for s, at in states.items()]


def _write(file: Path, lines: Iterable[str]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(_HEADER + "".join(sorted(lines)))
