"""Grouping ranks into the jobs that they belong to. What may be unrelated is kept apart."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from logparse.files.find import UNREADABLE, find_files
from logparse.profiles import RANKS, folder_kind
from logparse.ranks.sources import Source, find_sources

T = TypeVar("T")
_BY_TIME = re.compile(r".*\.(\d{13,19})\.pt\.trace\.json(?:\.gz)?")


@dataclass(frozen=True)
class Job:
    """One training job. It equals an earlier find while none of its files has changed."""

    folder: Path
    sources: tuple[Source, ...]  # by rank
    numbered: bool = True  # False: its one profile states no rank, and is called rank 0
    older: tuple[int, ...] = ()  # ranks that also have an older profile
    strays: tuple[Source, ...] = ()  # files among its ranks that cannot be told to be any rank's
    shares_folder: bool = False

    @property
    def path(self) -> Path:
        """The job's own path: its folder or, if that holds several jobs, its first profile."""
        return Path(self.sources[0].path) if self.shares_folder else self.folder

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(source.rank or 0 for source in self.sources)

    @property
    def files(self) -> list[str]:
        return [file for source in self.sources for file in source.files]


def find_jobs(paths: Iterable[str | os.PathLike[str]]) -> list[Job]:
    """Find the jobs under paths: folders above jobs, folders of one rank, or single files."""
    listings = find_files(os.path.abspath(os.path.expanduser(path)) for path in paths)
    files = [file.path for listing in listings for file in listing.files]
    folders = [file.path for each in listings for kind, file in each.folders if kind == RANKS]
    for listing in listings:  # so that a rank without permission is named, not overlooked
        for name, reason in listing.skipped:
            if reason.startswith(UNREADABLE):
                is_rank = folder_kind(os.path.basename(name), ["device_"]) == RANKS
                (folders if is_rank else files).append(os.path.join(listing.root, name))
    jobs = []
    for sources in _grouped(find_sources(files, folders), lambda s: os.path.dirname(s.path)):
        jobs += _in_one_folder(sources)
    jobs = _joined(jobs, lambda folder: folder.parent)  # node0/, node1/
    jobs = _joined(jobs, lambda folder: (folder.parent.parent, folder.name))  # node0/out/, ...
    in_folder = Counter(job.folder for job in jobs)
    jobs = [replace(job, shares_folder=in_folder[job.folder] > 1) for job in jobs]
    return sorted(jobs, key=lambda job: job.path)


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _in_one_folder(sources: list[Source]) -> list[Job]:
    folder = Path(sources[0].path).parent
    seats = sorted({source.seat for source in sources if source.seat})
    seated = [s._replace(rank=seats.index(s.seat)) if s.seat else s for s in sources]
    ranked = [source for source in seated if source.rank is not None]
    rankless = [source for source in seated if source.rank is None]
    strays = [s for s in rankless if s.fault or not (s.main or s.second)]
    alone = [source for source in rankless if source not in strays]
    runs = [
        run
        for alike in _grouped(ranked, lambda s: (s.family, s.world_size, s.seat is None))
        for run in _runs(alike)
    ]
    jobs = [Job(folder, (s._replace(rank=0),), False) for s in alone]
    for run in runs:
        by_rank = _grouped(sorted(run, key=lambda s: s.rank or 0), lambda s: s.rank)
        newest = tuple(max(own, key=lambda s: (s.taken, s.modified)) for own in by_rank)
        older = tuple(own[0].rank or 0 for own in by_rank if len(own) > 1)
        own_strays = tuple(stray for stray in strays if stray.family == run[0].family)
        jobs.append(Job(folder, newest, True, older, own_strays))
    return jobs


def _runs(sources: list[Source]) -> list[list[Source]]:
    """Split traces that state the same rank into runs, which only their names can tell apart."""
    if sources[0].family == "ascend" or _are_distinct(sources):
        return [sources]
    runs = []
    for run in _grouped(sources, _name_without_rank):
        runs += [run] if _are_distinct(run) else [[source] for source in run]
    return _cycles(sources) or runs


def _cycles(sources: list[Source]) -> list[list[Source]] | None:
    """Group traces by the time in their names, since with `repeat` each worker writes several."""
    names = {s: _BY_TIME.fullmatch(os.path.basename(s.path)) for s in sources}
    times = {source: int(match[1]) for source, match in names.items() if match}
    if len(times) < len(sources):
        return None
    in_order = sorted(sources, key=times.__getitem__)
    size = len({source.rank for source in sources})
    cycles = [in_order[first : first + size] for first in range(0, len(in_order), size)]
    return cycles if all(map(_are_distinct, cycles)) else None


def _name_without_rank(source: Source) -> str:
    name = os.path.basename(source.path)
    number = rf"(?<!\d)0*{source.rank}(?!\d)"
    match = re.fullmatch(rf"(?is)(.*rank[-_]?){number}(.*)", name)
    match = match or re.fullmatch(rf"(?s)(.*){number}(.*)", name)
    return "/".join(match.groups()) if match else name


def _are_distinct(sources: list[Source]) -> bool:
    return len({source.rank for source in sources}) == len(sources)


def _joined(jobs: list[Job], place: Callable[[Path], Hashable]) -> list[Job]:
    def kinship(job: Job) -> Hashable:
        first = job.sources[0]
        return (place(job.folder), first.family, first.world_size) if job.numbered else job

    result = []
    for kin in _grouped(jobs, kinship):
        sources = sorted((s for job in kin for s in job.sources), key=lambda s: s.rank or 0)
        folders = {job.folder for job in kin}
        if len(kin) == 1 or len(folders) < len(kin) or not _are_distinct(sources):
            result += kin
            continue
        folder = Path(os.path.commonpath(list(folders)))
        older = tuple(sorted(rank for job in kin for rank in job.older))
        strays = tuple(stray for job in kin for stray in job.strays)
        result.append(Job(folder, tuple(sources), True, older, strays))
    return result
