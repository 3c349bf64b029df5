"""A roster for the demo's servers. One of them, serve2, has never reported."""

from pathlib import Path

_TEXT = """\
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


def write_roster(folder: Path) -> Path:
    file = folder / "synthetic-roster.yaml"
    file.write_text(_TEXT)
    return file
