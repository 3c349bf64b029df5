"""The profiles of single jobs, with their names masked: pilot sessions, and the ranks of a job.

They are read when somebody asks for them, and their readers are imported only then.
"""

import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clusteruse.errors import InputError
from clusteruse.memo import Built, Memo
from logparse.files.find import Found, readable

if TYPE_CHECKING:
    from clusteruse.anonymize.pseudonyms import Pseudonyms
    from clusteruse.recipes import Job, Result
    from logparse.pilots.model import Session

_MOST_JOBS_NAMED = 10


class ProfileCaches:
    """What has been read from profiles. Each key changes with the files, so nothing goes stale."""

    def __init__(self) -> None:
        self.indexes, self.sessions, self.summaries = Memo(2), Memo(4), Memo(10_000)
        self.jobs, self.results = Memo(2), Memo(8)
        # A session or a run of recipes can take gigabytes, so one of each is built at a time.
        self.reading_session, self.running_recipes = threading.Lock(), threading.Lock()


class SessionIndex:
    """The pilot sessions under some paths, by their masked ids."""

    def __init__(
        self,
        paths: Iterable[str],
        roots: Sequence[str],
        pseudonyms: "Pseudonyms | None",
        caches: ProfileCaches,
    ) -> None:
        from clusteruse.anonymize.sessions import SessionMask
        from logparse.pilots.find import find_sessions

        self._mask, self._caches = SessionMask(pseudonyms), caches
        finding = find_sessions(paths)
        self._sources = {self._mask.id(source.id): source for source in finding.sources}
        self.ids = sorted(self._sources)
        self.problems = self._mask.problems(finding.problems)  # files that could not be listed
        self.faults = self._mask.faults(finding.faults, roots)  # paths that could not be read

    def newest_first(self) -> list[str]:
        return sorted(self.ids, key=lambda session: -self._sources[session].modified)

    def read(self, ids: Iterable[str], *, documents: bool = False) -> Iterator["Session"]:
        """Read sessions without caching them, in the order in which their files lie."""
        from logparse.pilots.read import read_sessions

        if documents and self._mask.hides_names:
            raise InputError("with anonymize, documents are withheld: they are full of names")
        for _, session in read_sessions(map(self._sources.__getitem__, ids), documents=documents):
            yield self._mask.session(session)

    def analysis(self, session: str, analyze: Callable[["Session"], Built]) -> Built:
        """What `analyze` makes of a session, cached until the session's files change."""

        def build() -> Built:
            with self._caches.reading_session:
                return analyze(next(self.read([session])))

        return self._caches.sessions((self._key(session), analyze), build)

    def summary(self, session: str) -> dict[str, Any]:
        """The cached row of a session in a list of them. It is empty until the caller fills it."""
        return self._caches.summaries(self._key(session), dict)

    def _key(self, session: str) -> Hashable:
        return session, self._sources[session].fingerprint


@dataclass(frozen=True)
class RankJob:
    """A training job. Its paths hold real names, so only Profiles may look at them."""

    _job: "Job" = field(repr=False)

    @property
    def ranks(self) -> tuple[int, ...]:
        return self._job.ranks


class Profiles:
    """The only way to the profiles among a Dataset's files."""

    def __init__(
        self,
        roots: Sequence[str],
        pilots: tuple[Found, ...],
        ranks: tuple[Found, ...],
        pseudonyms: "Pseudonyms | None",
        caches: ProfileCaches,
    ) -> None:
        self._roots, self._pilots, self._ranks = roots, pilots, ranks
        self._pseudonyms, self._caches = pseudonyms, caches
        self.has_pilots, self.has_ranks = bool(pilots), bool(ranks)

    @classmethod
    def under(cls, paths: Iterable[Path], pseudonyms: "Pseudonyms | None") -> "Profiles":
        """The profiles under paths that nobody has listed, for a command that runs once."""
        roots = [os.fspath(path) for path in paths]
        unlisted = tuple(Found(root, root, (0, 0, 0, 0)) for root in roots)
        return cls(roots, unlisted, unlisted, pseudonyms, ProfileCaches())

    def sessions(self) -> SessionIndex:
        paths = (pilot.path for pilot in self._pilots)
        return self._caches.indexes(
            self._pilots, lambda: SessionIndex(paths, self._roots, self._pseudonyms, self._caches)
        )

    def rank_jobs(self) -> dict[str, RankJob]:
        """The training jobs by their masked names, the newest first."""
        named: dict[str, RankJob] = {}
        for job in sorted(self._jobs(), key=lambda job: -max(s.modified for s in job.sources)):
            name = first = self._file_name(_job_name(readable(str(job.path)), self._roots))
            while name in named:
                name = f"{first} ({len(named) + 1})"
            named[name] = RankJob(job)
        return named

    def only_rank_job(self) -> RankJob:
        """The one training job under the paths. Raises InputError if there are more, or none."""
        from clusteruse.recipes.ranklist import named

        roots = [os.path.abspath(os.path.expanduser(root)) for root in self._roots]
        for root in roots:
            os.stat(root)  # a figure that silently lacks one of the paths would be a wrong one
        if not (jobs := self._jobs()):
            places = ", ".join(self._roots)
            raise InputError(f"no Ascend profile or Kineto trace can be read in {places}")
        if len(jobs) == 1:
            return RankJob(jobs[0])
        top = os.path.commonpath(roots)
        names = [
            f"{self._file_name(os.path.relpath(job.path, top))} ({named(job.ranks)})"
            for job in jobs[:_MOST_JOBS_NAMED]
        ]
        more = ", ..." * (len(jobs) > _MOST_JOBS_NAMED)
        raise InputError(
            f"there are {len(jobs):,} jobs; name the folder or the files of one: "
            f"{', '.join(names)}{more}"
        )

    def is_input(self, folder: Path, job: RankJob) -> bool:
        """Whether a folder lies under one of the paths, or in one of the job's profiles."""
        inputs = {Path(root).expanduser().resolve() for root in self._roots}
        inputs |= {Path(source.path).resolve() for source in job._job.sources}
        target = folder.resolve()
        return not inputs.isdisjoint({target, *target.parents})

    def run_recipes(
        self,
        recipes: Mapping[str, Mapping[str, Hashable]],
        job: RankJob,
        progress: Callable[[float], None] | None = None,
        **choices: Any,
    ) -> dict[str, "Result"]:
        """The cached results of `clusteruse.recipes.run_recipes`, with file names masked."""
        from clusteruse.recipes import run_recipes

        def run() -> dict[str, "Result"]:
            with self._caches.running_recipes:
                return run_recipes(
                    recipes, job._job, progress=progress, file_name=self._file_name, **choices
                )

        options = tuple((name, frozenset(own.items())) for name, own in recipes.items())
        return self._caches.results((job, options, frozenset(choices.items())), run)

    def _jobs(self) -> list["Job"]:
        from clusteruse.recipes import find_jobs

        return self._caches.jobs(self._ranks, lambda: find_jobs(rank.path for rank in self._ranks))

    def _file_name(self, name: str) -> str:
        return self._pseudonyms.file_name(name) if self._pseudonyms else name


def _job_name(path: str, roots: Sequence[str]) -> str:
    """A job's path below its root. Where there are several roots, it starts with the root."""
    roots = [os.path.normpath(root) for root in roots]
    root = next((root for root in roots if path.startswith(f"{root}/")), None)
    if root is None:
        return os.path.basename(path)
    return os.path.relpath(path, os.path.dirname(root) if len(roots) > 1 else root)
