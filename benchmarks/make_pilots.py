"""Write a synthetic pilot session with a folder for each task, and print its right answers."""

import json
import random
import sys
from pathlib import Path

from clusteruse.demo.pilots import Pilot, Task, schedule, write_session

SESSION, START = "rp.session.bench.synthetic.020000.0000", 1_728_000_000
STEPS = ("launch_start", "launch_pre", "launch_submit", "exec_start", "exec_pre", "rank_start")
UNDOING = ("rank_stop", "exec_post", "exec_stop", "launch_collect", "launch_post", "launch_stop")


def main(parent, number):
    draw = random.Random(number)
    tasks = [Task(draw.choice([1, 2, 8]), 0, draw.randint(20, 200)) for _ in range(number)]
    pilot = Pilot(8192, 0, 600, tasks)
    folder = write_session(parent, SESSION, START, [pilot]) / "pilot.0000"
    for n, (task, start) in enumerate(zip(tasks, schedule(pilot, START + 761), strict=True)):
        uid = f"task.{n:06}"
        events = dict.fromkeys(STEPS, start) | dict.fromkeys(UNDOING, start + task.seconds)
        lines = (f"{at:.7f},{e},,MainThread,{uid},AGENT_EXECUTING,\n" for e, at in events.items())
        (folder / uid).mkdir(exist_ok=True)
        (folder / uid / f"{uid}.prof").write_text("".join(lines))
    print(
        json.dumps({"tasks": number, "executing_core_s": sum(t.cores * t.seconds for t in tasks)})
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
