"""Map recipes on an existing Dask cluster, which places the tasks and repeats lost ones."""

import logging
import os
import pickle
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from clusteruse.errors import InputError
from clusteruse.recipes.recipe import describe
from clusteruse.recipes.workers import Mapped, Work, failed
from logparse.ranks.sources import Source

CONNECT_SECONDS = 10.0
_FETCH_SECONDS = 60.0
_LOGGERS = ("distributed", "distributed.client", "tornado.application", "asyncio")
NO_WORKER_SECONDS = 60.0  # dask-jobqueue's workers may still be in the queue


def map_on_cluster(
    sources: Sequence[Source], work: Work, address: str
) -> Generator[Mapped, None, None]:
    if not address.strip():
        raise InputError("--dask needs the scheduler's address")
    try:
        import distributed
    except ImportError:
        raise InputError("--dask needs the extra: pip install 'clusteruse[dask]'") from None
    connect: Any = distributed.Client
    with _quiet():
        try:
            client = connect(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from error
        try:
            with client:
                yield from _mapped(distributed, client, sources, work)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"the Dask cluster failed: {describe(error)}") from error


def _task() -> Any:
    # Nested, so that it travels by value: the scheduler then needs no clusteruse, and a worker
    # without it can say so.
    def read_rank(order: bytes, path: str, expected: str) -> bytes | str:
        try:
            from clusteruse.recipes.workers import packed

            if (own := version("clusteruse")) != expected:
                return f"has clusteruse {own}, not {expected}"
            source, work = pickle.loads(order)
        except (ImportError, AttributeError) as error:
            return f"lacks clusteruse or the recipe's package: {error}"
        return packed(source, work) if os.path.exists(path) else b""

    return read_rank


def _mapped(
    distributed: Any, client: Any, sources: Sequence[Source], work: Work
) -> Iterator[Mapped]:
    futures = client.map(
        _task(),
        [pickle.dumps((source, work)) for source in sources],
        [source.path for source in sources],
        expected=version("clusteruse"),
        pure=False,
    )
    pending = dict(zip(futures, sources, strict=True))
    del futures  # so that workers may forget what has been fetched
    staffed, seen_any = time.monotonic(), False
    while pending:
        if client.status != "running":
            raise InputError("the connection to the Dask scheduler was lost")
        if done := [future for future in pending if future.done()]:
            fetched = _fetched(distributed, client, done)
        else:
            fetched = {}
            time.sleep(0.05)
        if fetched or client.nthreads():
            staffed = time.monotonic()
        elif time.monotonic() - staffed > NO_WORKER_SECONDS:
            raise InputError(f"the Dask cluster has had no workers for {NO_WORKER_SECONDS:.0f} s")
        for future, answer in fetched.items():
            source = pending.pop(future)
            if isinstance(answer, str):
                raise InputError(f"a Dask worker {answer}")
            seen_any |= answer != b""
            if answer:
                yield pickle.loads(answer)
            else:
                died = "each Dask worker that read it died, perhaps for lack of memory"
                yield failed(
                    source, work, died if answer is None else "a worker cannot see its files"
                )
    if not seen_any:
        raise InputError("the Dask workers cannot see the profiles; they need the same paths")


def _fetched(distributed: Any, client: Any, done: list[Any]) -> dict[Any, bytes | str | None]:
    """Fetch finished answers; None for a rank that kills its workers. Lost ones come later."""
    answers: dict[Any, bytes | str | None] = {}
    for future in done:
        try:
            # Future.result's timeout does not cover the wait for an answer that was just lost.
            answers[future] = client.sync(_gather, client, future, callback_timeout=_FETCH_SECONDS)
        except distributed.KilledWorker:
            answers[future] = None
        except TimeoutError:
            break
    return answers


async def _gather(client: Any, future: Any) -> Any:
    return await client.gather(future, asynchronous=True)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Dask, which logs tracebacks for faults that are reported here in a line."""
    levels = {log: log.level for log in map(logging.getLogger, _LOGGERS)}
    for log in levels:
        log.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for log, level in levels.items():
            log.setLevel(level)
