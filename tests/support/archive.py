"""The synthetic archive, whose right answers come from its generator and not from any parser."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.support.needs import ROOT


class Archive(NamedTuple):
    folder: Path
    truth: dict


def make_archive(folder, *flags):
    script = ROOT / "benchmarks" / "make_archive.py"
    subprocess.run([sys.executable, script, folder, *flags], check=True, capture_output=True)
    return Archive(folder, json.loads(Path(f"{folder}.truth.json").read_text()))
