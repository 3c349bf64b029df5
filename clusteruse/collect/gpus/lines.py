"""One poll as lines of a log. An empty value is unknown."""

import re

from clusteruse.collect.gpus.smi import Gpu
from clusteruse.collect.line import logged_name


def gpu_line(stamp: str, host: str, index: int, gpu: Gpu, users: list[str]) -> str:
    # A space parts two users, so one inside a name is written as in a URL.
    names = " ".join(logged_name(user).replace(" ", "%20") for user in users)
    values = {
        "gpu": index,
        "name": gpu.name and f'"{logged_name(gpu.name)}"',
        "users": f'"{names}"',
        "processes": None if gpu.pids is None else len(gpu.pids),
        **({"mig": 1} if gpu.mig else {}),
        **gpu.measures,
        **({"bus_id": logged_name(gpu.bus_id)} if gpu.bus_id else {}),
        **({"gpu_fault": _quoted(gpu.fault)} if gpu.fault else {}),
    }
    pairs = (f"{key}={'' if value is None else value}" for key, value in values.items())
    return ", ".join([stamp, f"host={host}", *pairs])


def fault_line(stamp: str, host: str, fault: str) -> str:
    return f"{stamp}, host={host}, gpu=, fault={_quoted(fault)}"


def _quoted(fault: str) -> str:
    words = re.sub(r"[^\w.:/()-]+", " ", re.sub("['\"]", "", fault)).strip()
    return f'"{words[:200]}"'
