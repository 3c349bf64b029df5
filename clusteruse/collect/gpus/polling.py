"""Take one poll: ask the driver, find the users, and append the lines."""

import os
import re
import socket
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from time import monotonic

from clusteruse.collect.appending import append_line
from clusteruse.collect.gpus.lines import fault_line, gpu_line
from clusteruse.collect.gpus.owners import owner_of
from clusteruse.collect.gpus.smi import COMMAND, END, Gpu, parse_gpus
from clusteruse.collect.gpus.turn import turn
from clusteruse.collect.line import format_time
from clusteruse.collect.records import Outcome, SchedulerError
from clusteruse.collect.running import NoAnswerInTime, output_of
from clusteruse.collect.sampling import LOCK_TIMEOUT, writing


@dataclass(frozen=True)
class Poller:
    folder: Path
    timeout: float
    with_seconds: bool = False

    def take(self, time: datetime) -> Outcome:
        """A driver or disk that fails is reported in the result, not raised."""
        host = re.sub(r"[^\w.-]", "_", socket.gethostname(), flags=re.ASCII)
        stamp = format_time(time, with_seconds=self.with_seconds)
        try:
            gpus = parse_gpus(self._ask()).items()
            poll = Outcome("\n".join(gpu_line(stamp, host, n, gpu, _users(gpu)) for n, gpu in gpus))
            poll.messages = [f"GPU {n} is not reporting: {g.fault}" for n, g in gpus if g.fault]
            poll.failed = bool(poll.messages)
        except SchedulerError as error:
            fault = "nvidia-smi hung" if isinstance(error, NoAnswerInTime) else str(error)
            poll = Outcome(fault_line(stamp, host, fault), failed=True, messages=[str(error)])
        file = self.folder / f"gpus-{host}-{time:%Y-%m-%d}.log"
        with writing(poll, file):
            append_line(file, poll.line, LOCK_TIMEOUT, foreign_lines=False)
        return poll

    def _ask(self) -> str:
        deadline = monotonic() + self.timeout
        with turn(self.folder, self.timeout / 2) as held:
            env = {**os.environ, "LC_ALL": "C"}
            return output_of(COMMAND, env, deadline, inherited=held, complete=END)


def _users(gpu: Gpu) -> list[str]:
    return sorted({user for pid in gpu.pids or () if (user := owner_of(pid))})
