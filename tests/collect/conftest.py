import os
import subprocess
import sys

import pytest

from tests.support.needs import ROOT
from tests.support.slurm import local_slurm


class Host:
    """A folder to work in, whose PATH holds only the stand-in commands that a test writes."""

    def __init__(self, folder):
        self.folder = folder
        self.bin = folder / "bin"
        self.bin.mkdir()
        self.logs = folder / "log" / "clusteruse"
        self.env = os.environ | {"PATH": str(self.bin), "PYTHONPATH": str(ROOT)}
        self.started = []

    def script(self, name, body):
        (self.bin / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n")
        (self.bin / name).chmod(0o755)

    def prints(self, name, text):
        (self.folder / f"{name}.txt").write_text(text)
        self.script(name, f"cat '{self.folder}/{name}.txt'")

    def start(self, *arguments, **options):
        process = subprocess.Popen(
            [sys.executable, "-m", "clusteruse", "collect", *map(str, arguments)],
            cwd=self.folder,
            env=self.env,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )
        self.started.append(process)
        return process

    def collect(self, *arguments, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=120)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def logged(self):
        return "".join(file.read_text() for file in sorted(self.logs.glob("*.log")))


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path)
    yield host
    for process in host.started:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def shared_slurm(tmp_path_factory):
    with local_slurm(tmp_path_factory.mktemp("slurm"), accounting=True) as slurm:
        yield slurm


@pytest.fixture(scope="module")
def wide_slurm(tmp_path_factory):
    with local_slurm(tmp_path_factory.mktemp("wide"), accounting=True, wide=True) as slurm:
        yield slurm


@pytest.fixture
def wide(host, wide_slurm):
    """As `live`, with eight more nodes, shards and a login node."""
    host.env |= {name: wide_slurm.env[name] for name in ("PATH", "SLURM_CONF")}
    yield wide_slurm
    wide_slurm.reset()


@pytest.fixture
def live(host, shared_slurm):
    """An idle Slurm, which is the host's. Its accounting may hold the jobs of earlier tests."""
    host.env |= {name: shared_slurm.env[name] for name in ("PATH", "SLURM_CONF")}
    yield shared_slurm
    shared_slurm.reset()
