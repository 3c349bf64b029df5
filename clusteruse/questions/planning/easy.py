"""EASY backfilling over cores and GPUs.

Jobs start in the order in which they joined the queue. The first that does not fit gets a
reservation, at the time that the running jobs' limits promise, and any later job may start that
cannot delay it.

This file is also the program of a worker process, and so imports only the standard library.
"""

import gc
import os
import sys
from array import array
from bisect import bisect_left, insort
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from heapq import heapify, heappop, heappush
from itertools import accumulate, count
from typing import NamedTuple

NEVER = 1 << 60
NOT_STARTED = -1
_REPORT_EVERY = 10_000  # jobs


class Problem(NamedTuple):
    """Columns of whole numbers. Times are seconds, and none is negative."""

    # The jobs, in order of release.
    release: Sequence[int]
    run: Sequence[int]  # at least 1
    limit: Sequence[int]  # at least `run`
    cores: Sequence[int]
    gpus: Sequence[int]
    owner: Sequence[int]  # a place in the caps, or -1
    # What each owner may have queued and running together. The rest wait outside the queue.
    most_jobs: Sequence[int]
    most_cores: Sequence[int]
    # The capacity from each `step` on. The first is at 0.
    step: Sequence[int]
    step_cores: Sequence[int]
    step_gpus: Sequence[int]
    deadline: Sequence[int]  # by which a job that starts in the step must end, or NEVER


class Pause(NamedTuple):
    job: int
    time: int
    resumes: bool


class _Shape:
    """The waiting jobs of one size, in the queue's order. They differ only in their limits."""

    __slots__ = ("jobs", "least", "limits", "ranks", "size")

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self.jobs: list[int] = []
        self.ranks: list[int] = []
        self.limits: list[int] = []
        self.least = NEVER  # no limit here is shorter


def replay(
    problem: Problem, report: Callable[[int], object] = lambda _: None
) -> tuple[list[int], list[Pause]]:
    """When each job starts, and the pauses. `report` hears how many jobs have ended.

    Where capacity falls below what is in use, the youngest jobs pause and go to the front of the
    queue. A job that no later capacity can hold is dropped.

    The state is in local variables, and not in an object, for speed.
    """
    release, cores, gpus, owner = problem.release, problem.cores, problem.gpus, problem.owner
    run, limit, total = list(problem.run), list(problem.limit), len(problem.release)
    jobs_left, cores_left = list(problem.most_jobs), list(problem.most_cores)
    ever_cores, ever_gpus = (
        list(accumulate(reversed(sizes), max))[::-1]
        for sizes in (problem.step_cores, problem.step_gpus)
    )
    starts, pauses = [NOT_STARTED] * total, list[Pause]()
    # A heap of `end << bits | job`, which is quicker than pairs.
    ends: list[int] = []
    bits = total.bit_length()
    mask = (1 << bits) - 1
    held: list[deque[int]] = [deque() for _ in jobs_left]
    admitted: list[int] = []  # from `held`, to join the queue at this time
    queue: OrderedDict[int, _Shape] = OrderedDict()
    shapes: dict[tuple[int, int], _Shape] = {}
    sizes: list[tuple[int, int, _Shape]] = []  # the same, in order
    ranks = count(1)
    # What the running jobs' limits promise to free at each time, and those times in order.
    promised: dict[int, list[int]] = {}
    times: list[int] = []
    # What is free by `shadow`. Kept up to date, so a reservation moves only as far as it must.
    shadow = by_cores = by_gpus = 0
    # The first job's reservation: its time, and its size.
    reserved, head_cores, head_gpus = NEVER, 0, 0
    now = free_cores = free_gpus = size_cores = size_gpus = ended = 0
    step, deadline = -1, NEVER

    def start(job: int) -> None:
        nonlocal free_cores, free_gpus, by_cores, by_gpus
        c, g, due = cores[job], gpus[job], now + limit[job]
        free_cores -= c
        free_gpus -= g
        if due > shadow:
            by_cores -= c
            by_gpus -= g
        if (sums := promised.get(due)) is None:
            promised[due] = [c, g, 1]
            insort(times, due)
        else:
            sums[0] += c
            sums[1] += g
            sums[2] += 1
        heappush(ends, (now + run[job]) << bits | job)
        if starts[job] == NOT_STARTED:
            starts[job] = now
        else:
            pauses.append(Pause(job, now, True))

    def stop(job: int, end: int) -> None:
        nonlocal free_cores, free_gpus, by_cores, by_gpus
        c, g, due = cores[job], gpus[job], end - run[job] + limit[job]
        free_cores += c
        free_gpus += g
        if due > shadow:
            by_cores += c
            by_gpus += g
        if (sums := promised[due])[2] == 1:
            del promised[due], times[bisect_left(times, due)]
        else:
            sums[0] -= c
            sums[1] -= g
            sums[2] -= 1

    def admit(who: int) -> None:
        """A cap never keeps an owner from having one job."""
        own = held[who]
        while own and (
            jobs_left[who] == problem.most_jobs[who]
            or (jobs_left[who] > 0 and cores[own[0]] <= cores_left[who])
        ):
            jobs_left[who] -= 1
            cores_left[who] -= cores[own[0]]
            admitted.append(own.popleft())

    def leave(job: int) -> None:
        jobs_left[who := owner[job]] += 1
        cores_left[who] += cores[job]
        admit(who)

    def enqueue(job: int, first: bool = False) -> None:
        if (shape := shapes.get(size := (cores[job], gpus[job]))) is None:
            shape = shapes[size] = _Shape(size)
            insort(sizes, (*size, shape))
        queue[job] = shape
        if first:
            queue.move_to_end(job, last=False)
            shape.jobs.insert(0, job)
            shape.limits.insert(0, limit[job])
            shape.ranks.insert(0, -next(ranks))
        else:
            shape.jobs.append(job)
            shape.limits.append(limit[job])
            shape.ranks.append(next(ranks))
        if limit[job] < shape.least:
            shape.least = limit[job]

    def dequeue(shape: _Shape, place: int) -> int:
        del shape.limits[place], shape.ranks[place], queue[job := shape.jobs.pop(place)]
        if not shape.jobs:
            del shapes[shape.size], sizes[bisect_left(sizes, shape.size)]
        return job

    def start_in_order() -> None:
        """Start jobs from the front, and reserve for the first that cannot start."""
        nonlocal shadow, by_cores, by_gpus, reserved, head_cores, head_gpus
        while queue:
            job = next(iter(queue))
            c, g = cores[job], gpus[job]
            if c <= free_cores and g <= free_gpus and now + limit[job] <= deadline:
                start(dequeue(queue[job], 0))
            elif c > ever_cores[step] or g > ever_gpus[step]:
                dequeue(queue[job], 0)
                if owner[job] >= 0:
                    leave(job)
            else:
                break
        else:
            return
        reserved, head_cores, head_gpus = NEVER, c, g
        if c > size_cores or g > size_gpus or now + limit[job] > deadline:
            return  # it waits for the next step, and need hold nobody up
        place = bisect_left(times, shadow + 1)
        while by_cores < c or by_gpus < g:
            sums = promised[times[place]]
            by_cores += sums[0]
            by_gpus += sums[1]
            place += 1
        while by_cores - (sums := promised[times[place - 1]])[0] >= c and by_gpus - sums[1] >= g:
            by_cores -= sums[0]
            by_gpus -= sums[1]
            place -= 1
        shadow = times[place - 1]
        if shadow + limit[job] <= deadline:
            reserved = shadow

    def backfill() -> None:
        """Start the earliest job that may pass the first, until none may."""
        to_deadline = deadline - now
        to_reservation = reserved - now if reserved < deadline else to_deadline
        while True:
            spare_cores, spare_gpus, best = by_cores - head_cores, by_gpus - head_gpus, NEVER
            for c, g, shape in sizes:
                if c > free_cores:
                    break
                if g > free_gpus:
                    continue
                longest = to_deadline if c <= spare_cores and g <= spare_gpus else to_reservation
                if shape.least > longest or shape.ranks[0] > best:
                    continue
                place = 0
                for each in shape.limits:
                    if each <= longest:
                        if shape.ranks[place] < best:
                            best, chosen, chosen_place = shape.ranks[place], shape, place
                        break
                    place += 1  # noqa: SIM113 (quicker than enumerate)
                else:
                    shape.least = min(shape.limits)
            if best == NEVER:
                return
            start(dequeue(chosen, chosen_place))

    def arrive(job: int) -> None:
        """Nothing that waits can start, so only the newcomer needs a look."""
        c, g, due = cores[job], gpus[job], now + limit[job]
        if (
            c <= free_cores
            and g <= free_gpus
            and due <= deadline
            and (
                not queue
                or due <= reserved
                or (c <= by_cores - head_cores and g <= by_gpus - head_gpus)
            )
        ):
            start(job)
        else:
            enqueue(job)
            if len(queue) == 1:
                start_in_order()

    def resize() -> None:
        nonlocal step, deadline, size_cores, size_gpus, free_cores, free_gpus, by_cores, by_gpus
        step += 1
        c, g = problem.step_cores[step] - size_cores, problem.step_gpus[step] - size_gpus
        size_cores, free_cores, by_cores = size_cores + c, free_cores + c, by_cores + c
        size_gpus, free_gpus, by_gpus = size_gpus + g, free_gpus + g, by_gpus + g
        deadline = problem.deadline[step]
        if free_cores >= 0 and free_gpus >= 0:
            return
        running = sorted(ends, key=lambda key: (starts[key & mask], key & mask), reverse=True)
        ends.clear()
        for key in running:
            end, job = key >> bits, key & mask
            if (free_cores < 0 and cores[job]) or (free_gpus < 0 and gpus[job]):
                stop(job, end)
                run[job], limit[job] = end - now, limit[job] - run[job] + end - now
                enqueue(job, first=True)
                pauses.append(Pause(job, now, False))
            else:
                ends.append(key)
        heapify(ends)

    releases, steps, released = [*release, NEVER], [*problem.step, NEVER], 0
    while released < total or ends or queue:
        now, freed = ends[0] >> bits if ends else NEVER, False
        if releases[released] < now:
            now = releases[released]
        if steps[step + 1] < now:
            now = steps[step + 1]
        if now == NEVER:
            break
        while ends and ends[0] >> bits == now:
            stop(job := heappop(ends) & mask, now)
            if owner[job] >= 0:
                leave(job)
            freed, ended = True, ended + 1
            if not ended % _REPORT_EVERY:
                report(ended)
        if steps[step + 1] == now:
            resize()
            freed = True
        if freed and queue:
            start_in_order()
            if queue and sizes[0][0] <= free_cores:
                backfill()
        while admitted or releases[released] == now:
            if admitted:
                arrive(admitted.pop(0))
                continue
            if (who := owner[released]) < 0:
                arrive(released)
            else:
                held[who].append(released)
                admit(who)
            released += 1
    return starts, pauses


def _serve() -> None:
    """Read each column after its length. Write counts of jobs done, -1, and then the starts."""

    def read(length: int) -> list[int]:
        numbers = array("q")
        numbers.fromfile(sys.stdin.buffer, length)
        return numbers.tolist()

    def write(numbers: Sequence[int]) -> None:
        sys.stdout.buffer.write(array("q", numbers))
        sys.stdout.buffer.flush()

    gc.disable()
    os.nice(int(sys.argv[1]))
    problem = Problem(*(read(*read(1)) for _ in Problem._fields))
    starts, _ = replay(problem, lambda done: write([done]))
    write([-1, *starts])
    os._exit(0)  # freeing each number would take longer than sending it


if __name__ == "__main__":
    _serve()
