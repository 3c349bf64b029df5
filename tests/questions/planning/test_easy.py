"""The scheduler of a replay."""

from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.questions.planning.easy import NEVER, NOT_STARTED, Problem, replay

JOBS = st.lists(
    st.tuples(
        st.integers(0, 40),  # release
        st.integers(1, 12),  # run
        st.integers(0, 12),  # by how much the limit is longer
        st.integers(0, 8),  # cores
        st.sampled_from([0, 0, 1, 2]),
        st.integers(-1, 1),  # owner
    ),
    min_size=8,
    max_size=40,
).map(lambda jobs: sorted(jobs, key=lambda job: job[0]))
SIZES = st.tuples(st.integers(0, 10), st.integers(0, 3), st.booleans())
CAPS = st.lists(st.tuples(st.integers(1, 4), st.integers(1, 12)), min_size=2, max_size=2)


def problem(jobs, steps=((0, 8, 2, NEVER),), caps=((NEVER, NEVER),) * 2):
    release, run, spare, cores, gpus, owner = zip(*jobs, strict=True)
    limit = [a + b for a, b in zip(run, spare, strict=True)]
    columns = (*zip(*caps, strict=True), *zip(*steps, strict=True))
    return Problem(release, run, limit, cores, gpus, owner, *columns)


def second_by_second(p):
    """EASY as it is defined, worked out anew in each second."""
    starts, now = {}, 0

    def free(time, lengths):
        running = [job for job, start in starts.items() if start + lengths[job] > time]
        running = [job for job in running if starts[job] + p.run[job] > now]
        return 8 - sum(p.cores[j] for j in running), 2 - sum(p.gpus[j] for j in running)

    def fits(job, room):
        return p.cores[job] <= room[0] and p.gpus[job] <= room[1]

    while len(starts) < len(p.release):
        first = None
        for job in (j for j, time in enumerate(p.release) if time <= now and j not in starts):
            if fits(job, free(now, p.run)):
                starts[job] = now
                if first and not fits(first[0], free(first[1], p.limit)):
                    del starts[job]
            elif first is None:
                first = job, next(t for t in range(now, NEVER) if fits(job, free(t, p.limit)))
        now += 1
    return [starts[job] for job in range(len(p.release))]


@settings(max_examples=150)
@given(JOBS)
def test_it_is_easy_backfilling(jobs):
    assert replay(problem(jobs)) == (second_by_second(problem(jobs)), [])


@settings(max_examples=250)
@given(JOBS, SIZES, st.dictionaries(st.integers(1, 80), SIZES, max_size=6), CAPS)
def test_a_replay_never_exceeds_capacity_or_starts_a_job_early(jobs, first, later, caps):
    sizes = sorted(({0: first} | later).items())
    ends = [time for time, _ in sizes[1:]] + [NEVER]
    steps = [
        (time, cores, gpus, end if drains else NEVER)
        for (time, (cores, gpus, drains)), end in zip(sizes, ends, strict=True)
    ]
    p = problem(jobs, steps, caps)
    starts, pauses = replay(p)

    def step_at(time):
        return [step for step in steps if step[0] <= time][-1]

    running = {}  # the jobs in each second
    for job, start in enumerate(starts):
        changes = [pause.time for pause in pauses if pause.job == job]
        if start == NOT_STARTED or len(changes) % 2:  # only what can never fit is given up
            assert p.cores[job] > steps[-1][1] or p.gpus[job] > steps[-1][2]
        if start == NOT_STARTED:
            continue
        assert start >= p.release[job]
        assert start + p.limit[job] <= step_at(start)[3]
        bounds = [start, *changes, NEVER]
        seconds = []
        for since, until in zip(bounds[::2], bounds[1::2], strict=False):
            seconds += range(since, until)[: p.run[job] - len(seconds)]
        for second in seconds:
            running.setdefault(second, []).append(job)
    for second, together in running.items():
        assert sum(p.cores[job] for job in together) <= step_at(second)[1]
        assert sum(p.gpus[job] for job in together) <= step_at(second)[2]
        for owner, (most_jobs, most_cores) in enumerate(caps):
            own = [p.cores[job] for job in together if p.owner[job] == owner]
            assert len(own) <= 1 or (len(own) <= most_jobs and sum(own) <= most_cores)


def test_an_outage_pauses_the_youngest_job_which_then_goes_first():
    jobs = [(0, 10, 0, 4, 0, -1), (1, 10, 0, 4, 0, -1), (2, 1, 0, 4, 0, -1)]
    starts, pauses = replay(problem(jobs, [(0, 8, 0, NEVER), (3, 4, 0, NEVER), (6, 8, 0, NEVER)]))
    assert (starts, pauses) == ([0, 1, 10], [(1, 3, False), (1, 6, True)])
