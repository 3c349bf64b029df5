"""Synthetic inputs. Made once, then reused."""

import json
import re
import subprocess
import sys
from itertools import product
from pathlib import Path


def archive(work):
    folder = work / "archive"
    if not (work / "archive.truth.json").exists():
        script = Path(__file__).with_name("make_archive.py")
        subprocess.run([sys.executable, script, folder], check=True, capture_output=True)
    return folder


def ten_times(work):
    """A folder and a single file. Only four copies fit after 1980, so the others lie among them."""
    folder, single, part = work / "ten-times", work / "ten-times.log", work / "ten-times.part"
    if not single.exists():
        folder.mkdir(exist_ok=True)
        with part.open("wb") as out:
            for years, seconds in [(36, 0), *product((24, 12, 0), (0, 20, 40))]:
                for name, text in _shifted(archive(work), years, seconds):
                    (folder / name).write_bytes(text)
                    out.write(text)
        part.rename(single)
    return folder, single


def three_times(work):
    """2.7 million samples."""
    folder = work / "three-times"
    if not folder.exists():
        (part := work / "three-times.part").mkdir(exist_ok=True)
        for years in (24, 12, 0):
            for name, text in _shifted(archive(work), years, 0):
                (part / name).write_bytes(text)
        part.rename(folder)
    return folder


def _shifted(folder, years, seconds):
    """Each file's name and text, years earlier and seconds later. Twelve years keep leap days."""
    for file in sorted(folder.iterdir()):
        year = str(int(file.name[:4]) - years)
        text = re.sub(rb"(?m)^\d{4}(?=-)", year.encode(), file.read_bytes())
        if seconds:
            text = re.sub(rb"(?m)^([\d-]+ )?\d\d:\d\d", rb"\g<0>:%d" % seconds, text)
        yield f"{year}{file.stem[4:]}{'.later' * (seconds // 20)}{file.suffix}", text


def accounting(work, name, maker, *arguments):
    """Its path and right answers. Made by another process, so that this one stays small."""
    path, truth = work / name, work / f"{name}.truth.json"
    if not truth.exists():
        command = [sys.executable, Path(__file__).with_name(maker), path, *arguments]
        truth.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    return path, json.loads(truth.read_text())
