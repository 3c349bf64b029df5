"""A simulated cluster. Its logs are written out and read back like anyone's."""

import atexit
import json
import shutil
import tempfile
import time
from datetime import UTC, date, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from clusteruse.demo.charging import CHARGING, allocations, rates
from clusteruse.demo.gpus import write_gpus
from clusteruse.demo.logs import write_causes, write_jobs, write_snapshots
from clusteruse.demo.machine import MAINTENANCE
from clusteruse.demo.notices import write_notices
from clusteruse.demo.organization import write_organization
from clusteruse.demo.pilots import write_pilots
from clusteruse.demo.ranks import write_ranks
from clusteruse.demo.simulation import simulate
from clusteruse.memo import Memo
from clusteruse.settings import Maintenance, Settings

_memo = Memo()

_ROSTER = """\
# Synthetic: these hosts and models do not exist.
hosts:
  lab1: {room: B12}
  serve1: {rack: 4}
  serve2: {rack: 4}
models:
  chat-large:
    label: Chat, large
    gpu_url: http://serve1.hpc.example:8000/v1
    sidecar_url: http://serve1.hpc.example:9000
    max_concurrent: 8
    context: 131072
    tiers: [pro, enterprise]
  chat-small:
    label: Chat, small
    gpu_url: http://serve1.hpc.example:8001/v1
    max_concurrent: 32
    context: 32768
    tiers: [free, pro, enterprise]
  protein-folding:
    gpu_url: http://lab1:8000
  code:
    label: Code completion
    gpu_url: http://serve2.hpc.example:8000/v1
    max_concurrent: 16
    tiers: [pro, enterprise]
"""


def demo_settings(own: Settings = Settings()) -> Settings:  # noqa: B008, as it is frozen
    """The settings that read the demo's logs, written on first use, with the sign-in of `own`."""
    return replace(_memo("demo", _write_temporary), sign_in=own.sign_in)


def _write_temporary() -> Settings:
    folder = Path(tempfile.mkdtemp(prefix="clusteruse-demo-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return write_demo(folder, int(time.time()))


def write_demo(folder: Path, now: int) -> Settings:
    """Write the logs of one simulation that ends now, and say how to read them."""
    history, logs = simulate(now), folder / "logs"
    logs.mkdir(exist_ok=True)
    write_snapshots(history, logs)
    write_jobs(history, logs)
    write_causes(history, logs)
    write_gpus(history, logs)
    write_pilots(logs, now)
    write_ranks(logs, now)
    planned = history.pools[0].maintenance.tolist()
    settings = Settings(
        logs=(logs,),
        cluster="Demo cluster",
        timezone="UTC",
        allocations=allocations(history),
        charging=CHARGING,
        rates=rates(history),
        maintenance=tuple(Maintenance(_wall(at), _wall(at + MAINTENANCE)) for at in planned),
        organization=write_organization(folder, history.jobs),
        notices=write_notices(folder, now),
        target_percent=80,
        roster=write_roster(folder),
    )
    return replace(settings, flags=(("config", str(_write_settings(settings, folder))),))


def _write_settings(settings: Settings, folder: Path) -> Path:
    """Those that a command needs in order to give the pages' answers."""

    def inline(value: object) -> str:
        if isinstance(value, dict):
            pairs = (
                f"{key} = {inline(each)}"
                for key, each in value.items()
                if each not in (None, [], ())
            )
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(inline, value))}]"
        return str(value) if isinstance(value, date) else json.dumps(value)

    names: tuple[str, ...] = ("cluster", "timezone", "organization", "charging", "rates")
    names += ("allocations", "maintenance", "target_percent")
    plain = {
        name: msgspec.to_builtins(getattr(settings, name), builtin_types=[date, datetime])
        for name in names
    }
    lines = (f"{name} = {inline(value)}\n" for name, value in plain.items())
    (file := folder / "clusteruse.toml").write_text("".join(lines))
    return file


def _wall(time: int) -> datetime:
    return datetime.fromtimestamp(time, UTC).replace(tzinfo=None)


def write_roster(folder: Path) -> Path:
    """Write a roster for the demo's servers. One of them, serve2, has never reported."""
    file = folder / "synthetic-roster.yaml"
    file.write_text(_ROSTER)
    return file
