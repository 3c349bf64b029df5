"""Write a synthetic month of `collect --gpus`, and print its right answers as JSON.

Every GPU is free at the first and last poll, so each held sample stands for five minutes.
"""

import json
import random
import sys
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

MODELS = (("NVIDIA L40S", 46068), ("NVIDIA H100 80GB HBM3", 81559), ("NVIDIA A40", 46068))
USERS = [f"user{number:03}" for number in range(200)]
GPUS, POLLS_A_DAY = 8, 288


def gpu_lines(rng, host, gpu, polls, hours):
    """What follows the time on each of one GPU's lines."""
    name, total = MODELS[host % len(MODELS)]
    mig = host % 25 == 24 and gpu == 7
    lines = []
    while len(lines) < polls:
        left = polls - 1 - len(lines)
        length = min(rng.randint(1, 400), left) if lines and left else 1
        sharers = rng.choices([0, 1, 2], [25, 65, 10])[0] if lines and left else 0
        users = rng.sample(USERS, sharers)
        for user in users:
            hours[user] += length / 12 / sharers
        busy = users and rng.random() < 0.85
        used = rng.randint(2000, total) if users else 3
        start = f', host=gpu{host:03}, gpu={gpu}, name="{name}", users="{" ".join(users)}"'
        start += f", processes={sharers}{', mig=1' if mig else ''}"
        for _ in range(length):
            load = 40 + int(rng.random() * 61) if busy else 0
            lines.append(
                f"{start}, util_pct={'' if mig else load}, mem_used_mib={used}, "
                f"mem_total_mib={total}, power_w={30 + 3 * load + rng.random() * 9:.1f}, "
                f"temp_c={28 + load // 2}\n"
            )
    return lines


def write(folder, hosts=125, days=30):
    folder.mkdir(parents=True, exist_ok=True)
    rng, hours, polls = random.Random(6), Counter(), days * POLLS_A_DAY
    first = datetime(2026, 4, 1)
    stamps = [f"{first + timedelta(minutes=5 * poll):%Y-%m-%d %H:%M}" for poll in range(polls)]
    for host in range(hosts):
        gpus = [gpu_lines(rng, host, gpu, polls, hours) for gpu in range(GPUS)]
        for start in range(0, polls, POLLS_A_DAY):
            day = range(start, start + POLLS_A_DAY)
            text = "".join(stamps[poll] + lines[poll] for poll in day for lines in gpus)
            (folder / f"gpus-gpu{host:03}-{stamps[start][:10]}.log").write_text(text)
    return {"gpus": hosts * GPUS, "lines": hosts * GPUS * polls, "gpu_hours": hours}


if __name__ == "__main__":
    print(json.dumps(write(Path(sys.argv[1]))))
