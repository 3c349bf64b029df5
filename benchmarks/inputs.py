"""Synthetic inputs. Made once, then reused."""

import json
import re
import subprocess
import sys
from pathlib import Path


def archive(work):
    folder = work / "archive"
    if not (work / "archive.truth.json").exists():
        script = Path(__file__).with_name("make_archive.py")
        subprocess.run([sys.executable, script, folder], check=True, capture_output=True)
    return folder


def ten_times(work):
    """A folder and a single file. Copies lie twelve years apart, which keeps leap days valid."""
    folder, single, part = work / "ten-times", work / "ten-times.log", work / "ten-times.part"
    if not single.exists():
        folder.mkdir(exist_ok=True)
        files = sorted(archive(work).iterdir())
        with part.open("wb") as out:
            for shift in range(108, -1, -12):
                for file in files:
                    year = str(int(file.name[:4]) - shift)
                    text = re.sub(rb"(?m)^\d{4}(?=-)", year.encode(), file.read_bytes())
                    (folder / (year + file.name[4:])).write_bytes(text)
                    out.write(text)
        part.rename(single)
    return folder, single


def three_times(work):
    """The newest three of those ten copies, as links: 2.7 million samples."""
    folder = work / "three-times"
    if not folder.exists():
        files = sorted(ten_times(work)[0].iterdir())
        (part := work / "three-times.part").mkdir(exist_ok=True)
        for file in files[len(files) * 7 // 10 :]:
            (part / file.name).unlink(missing_ok=True)
            (part / file.name).hardlink_to(file)
        part.rename(folder)
    return folder


def accounting(work, name, maker, *arguments):
    """Its path and right answers. Made by another process, so that this one stays small."""
    path, truth = work / name, work / f"{name}.truth.json"
    if not truth.exists():
        command = [sys.executable, Path(__file__).with_name(maker), path, *arguments]
        truth.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    return path, json.loads(truth.read_text())
