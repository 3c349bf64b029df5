"""The systemd units and the cron lines that keep a folder collected and served."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from clusteruse.collect.sacctmgr import user_name
from clusteruse.collect.sampling import SCHEDULERS
from clusteruse.settings import DEFAULT_FILE
from logparse.events.lines import Collector

# They choose the cluster, or let its commands run. Neither systemd nor cron would pass them on.
_VARIABLES = (
    *("SLURM_CONF", "SLURM_CONF_SERVER", "PBS_CONF_FILE", "PBS_DEFAULT", "PBS_SERVER"),
    *("PBS_HOME", "LD_LIBRARY_PATH"),
)

# No NoNewPrivileges, nor anything that implies it: PBS's commands use a setuid helper.
_UNIT = """\
[Unit]
Description=clusteruse dashboard and collector
After=network-online.target remote-fs.target munge.service

[Service]
{user}ExecStart={command}
{environment}
Restart=on-failure
RestartSec=60
RestartPreventExitStatus=2

[Install]
WantedBy={target}
"""


def system_unit(folder: Path, status: Collector) -> str:
    return _unit(folder, status, f"User={user_name()}\n", "multi-user.target")


def user_unit(folder: Path, status: Collector) -> str:
    return re.sub(r"After=.*\n", "", _unit(folder, status, "", "default.target"), count=1)


def _unit(folder: Path, status: Collector, user: str, target: str) -> str:
    words = [*_program(), "serve", str(folder), "--collect", "--port", "8501"]
    variables = (_for_systemd(f"{name}={value}") for name, value in _environment(status).items())
    return _UNIT.format(
        user=user,
        command=" ".join(_for_systemd(word).replace("$", "$$") for word in words),
        environment="\n".join(f"Environment={each}" for each in variables),
        target=target,
    )


def cron_lines(folder: Path, status: Collector, cluster: str | None) -> str:
    """`cluster` is the folder's among the settings' [[clusters]], if they have any."""
    words = [*_program(), "collect", "--config", str(folder / DEFAULT_FILE), "--out", str(folder)]
    words += ["--scheduler", status.scheduler, *(["--cluster", cluster] if cluster else [])]
    command = shlex.join(words).replace("%", r"\%")  # which cron would take for a line break
    rows = [f"{name}={value}" for name, value in _environment(status).items()]
    rows.append(f"*/5 * * * * {command} >/dev/null")
    if status.jobs_from:
        rows.append(f"17 * * * * {command} --jobs --timeout 10m >/dev/null")
    return "".join(f"{row}\n" for row in rows)


def _program() -> list[str]:
    script = Path(sys.executable).with_name("clusteruse")
    return [str(script)] if script.exists() else [sys.executable, "-m", "clusteruse"]


def _environment(status: Collector) -> dict[str, str]:
    programs = (*SCHEDULERS[status.scheduler].programs, "sacct", "sacctmgr")
    found = filter(None, map(shutil.which, programs[: None if status.jobs_from else 2]))
    folders = dict.fromkeys(
        [*(str(Path(each).absolute().parent) for each in found), "/usr/bin", "/bin"]
    )
    given = {name: os.environ[name] for name in _VARIABLES if os.environ.get(name)}
    return {"PATH": os.pathsep.join(folders)} | given


def _for_systemd(word: str) -> str:
    word = word.replace("%", "%%")
    if re.fullmatch(r"[\w%/.:=,@+-]+", word):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"'
