"""A real scheduler and worker processes, all on loopback."""

import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from signal import SIGKILL
from subprocess import DEVNULL, PIPE, Popen
from threading import Timer

import pytest

from clusteruse.demo.ranks import Training, write_traces
from clusteruse.errors import InputError
from clusteruse.recipes import cluster, find_jobs, installed_recipes, run_recipe, run_recipes
from tests.support.logs import cli
from tests.support.needs import ROOT
from tests.support.ranks import declare, tables

pytestmark = pytest.mark.xdist_group("dask")

NODE = """
import asyncio, os, sys

def only_loopback(event, arguments):
    if event in ("socket.bind", "socket.connect") and arguments[1][0] != "127.0.0.1":
        print("not loopback:", event, arguments[1], flush=True)
        os._exit(1)

from distributed import Scheduler, Worker
sys.addaudithook(only_loopback)

async def main():
    where = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    node = Worker(sys.argv[1], nthreads=1, **where) if sys.argv[1:] else Scheduler(**where)
    async with node:
        print(node.address, flush=True)
        await node.finished()

asyncio.run(main())
"""
STALLS = """
import os, time
from pathlib import Path
from clusteruse.recipes.builtin.sums import ComputeOpSum

class Stalls(ComputeOpSum):
    mark: str = ""

    def map(self, rank):
        if rank.number == 5 and not os.path.lexists(self.mark):
            Path(self.mark).symlink_to(str(os.getpid()))
            time.sleep(120)
        return super().map(rank)
"""


@contextmanager
def nodes(count, folder, *arguments):
    paths = os.pathsep.join([str(ROOT), str(folder)])
    environment = os.environ | {"PYTHONPATH": paths, "DASK_TEMPORARY_DIRECTORY": str(folder)}
    command = [sys.executable, "-c", NODE, *arguments]
    started = [Popen(command, stdout=PIPE, stderr=DEVNULL, env=environment) for _ in range(count)]
    try:
        listening = {process.stdout.readline().decode().strip(): process for process in started}
        assert all(each.startswith("tcp://127.0.0.1:") for each in listening), listening
        yield listening
    finally:
        for process in started:
            process.kill()
            process.communicate()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return declare(tmp_path_factory.mktemp("site"), "stalls", STALLS, stalls="stalls:Stalls")


@pytest.fixture(scope="module")
def address(site):
    with nodes(1, site) as schedulers:
        yield next(iter(schedulers))


@pytest.fixture
def job(tmp_path):
    write_traces(tmp_path / "job", Training(tp=2, pp=1, dp=4, layers=1, slow_ranks={3: 1.3}))
    return find_jobs([tmp_path / "job"])[0]


def as_rows(result):
    return {name: table.rows() for name, table in result.tables.items()}, result.notes


@pytest.mark.slow
def test_a_cluster_without_workers(address, job, monkeypatch):
    monkeypatch.setattr(cluster, "NO_WORKER_SECONDS", 0.2)
    done = cli("ranks", "hccl_sum", job.path, "--dask", address)
    assert done.code == 2 and "no workers" in done.err


@pytest.mark.slow
def test_two_workers_give_the_local_result(address, site, job, tmp_path, monkeypatch):
    names = [recipe.name for recipe in installed_recipes()]
    local = run_recipes(names, job)
    with nodes(2, site, address) as workers:
        for name, found in run_recipes(names, job, dask=address).items():
            assert as_rows(found) == as_rows(local[name])
        assert tables("slow_rank", job.path, "--dask", address)["SlowRank"][0]["rank"] == 3

        only_here = declare(tmp_path / "here", "only_here", STALLS, mine="only_here:Stalls")
        monkeypatch.syspath_prepend(only_here)
        with pytest.raises(InputError, match="lacks clusteruse or the recipe's package"):
            run_recipe("mine", job, dask=address)

        monkeypatch.syspath_prepend(site)
        mark, shares = tmp_path / "stalled", []
        with ThreadPoolExecutor(1) as thread:
            choices = {"options": {"mark": str(mark)}, "dask": address, "progress": shares.append}
            running = thread.submit(run_recipe, "stalls", job, **choices)
            while not ((mark.is_symlink() and shares) or running.done()):
                time.sleep(0.02)
            (stalled,) = (w for w in workers.values() if str(w.pid) == os.readlink(mark))
            assert 0 < shares[-1] < 1
            stalled.kill()
            assert stalled.wait() == -SIGKILL
            assert as_rows(running.result(60)) == as_rows(local["compute_op_sum"])

        job.path.rename(tmp_path / "elsewhere")
        with pytest.raises(InputError, match="cannot see the profiles"):
            run_recipe("hccl_sum", job, dask=address)


@pytest.mark.slow
def test_a_scheduler_that_goes_away(job, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with nodes(1, tmp_path) as schedulers:
        ((address, scheduler),) = schedulers.items()
        Timer(0.5, scheduler.kill).start()
        with pytest.raises(InputError, match="Dask"):
            run_recipe("hccl_sum", job, dask=address)


def test_no_scheduler(job, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = cli("ranks", "hccl_sum", job.path, "--dask", f"127.0.0.1:{deaf.getsockname()[1]}")
    assert (done.code, done.err.count("\n")) == (2, 1) and "no Dask scheduler answers" in done.err


def test_no_extra(job, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "clusteruse[dask]" in cli("ranks", "hccl_sum", job.path, "--dask", "127.0.0.1:1").err
