"""What is known of the files under some paths, kept current by reading only what changed."""

import contextlib
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import polars as pl

from logparse import problems, segment
from logparse.batch import Options
from logparse.files.cache import INDEX, RUNS, FrameStore, new_name
from logparse.files.find import HEADER_ONLY, Fingerprint, Found, Listing, Skipped, find_files
from logparse.files.stored import CacheDamaged
from logparse.kinds import JOBS, KINDS, SAMPLES
from logparse.profiles import PILOTS, RANKS
from logparse.segment import PROBLEMS, Entry, Member, ParsedRows, Segment

if TYPE_CHECKING:
    from logparse.read import ParsedPiece

# A segment with fewer rows is merged into the next one written, so that few ever pile up.
SMALL_SEGMENT = 50_000
_BY_NAME = attrgetter("name")


class _Note(msgspec.Struct):
    entries: dict[bytes, Entry]  # by path, which need not be valid Unicode


class Catalog:
    """The parsed files under some paths. Not safe for two threads at once."""

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]],
        options: Options,
        cache: Path | None = None,
        no_logs: Iterable[Path] = (),
    ) -> None:
        """`no_logs` are files to pass over, should they lie under the paths."""
        self._no_logs = [*no_logs, *filter(None, [cache])]
        self._paths, self._options = list(paths), options
        # With several paths, their spelling is part of each file's name, which may lend a date.
        spelling = sorted(os.fspath(path) for path in self._paths) if len(self._paths) > 1 else ""
        self._store, self._runs = (
            FrameStore(cache, self._paths, title, f"{options!a} {spelling!a}")
            for title in (INDEX, RUNS)
        )
        self._entries: dict[str, Entry] = {}
        self._segments: dict[str, Segment] = {}
        self.listings: list[Listing] = []
        self.vanished: list[str] = []  # paths that are gone for now, whose last rows are kept
        self.files_parsed = 0  # by the last update

    def update(self, progress: Callable[[float], None] | None = None) -> bool:
        """Look at the files again. Returns whether anything changed."""
        if not self.listings:
            self._load()
        started = time.time_ns()
        listings, vanished = self._list()
        files = [file for listing in listings for file in listing.files]
        away = {file.path for item in listings if item.root in vanished for file in item.files}
        lost = {name for name in self._stored() if not self._store[name].looks_intact()}
        entries = {
            file.path: entry
            for file in files
            if (entry := self._entries.get(file.path))
            and (file.path in away or _is_current(entry, file, lost))
        }
        stale = sorted((file for file in files if file.path not in entries), key=_BY_NAME)
        changed = False
        if stale:
            from logparse.read import read_files  # a command on unchanged logs needs no reader

            pieces = self._pieces_of(stale, lost)
            parsed, members, unreadable = read_files(
                stale, self._options, self._store, pieces, progress
            )
            name = new_name()
            self._segments[name] = parsed
            for file in stale:
                stable = file.path not in unreadable and not _just_changed(file, started)
                entry = Entry(file.fingerprint if stable else None, name, members[file.path])
                entries[file.path] = entry
                # A file that is still unreadable is no news.
                earlier = self._entries.get(file.path)
                if (
                    file.path in unreadable
                    and earlier
                    and earlier.members[-1:] == entry.members[-1:]
                ):
                    entries[file.path] = earlier
                else:
                    changed = True
        changed |= entries.keys() != self._entries.keys()
        self._entries, self.files_parsed = entries, len(stale)
        if changed:
            self._merge_segments(files)
        used = {entry.segment for entry in entries.values()}
        self._segments = {name: s for name, s in self._segments.items() if name in used}
        if changed:
            self._save()
        changed |= listings != self.listings or vanished != self.vanished
        self.listings, self.vanished = listings, vanished
        return changed

    def _load(self) -> None:
        note = self._store.load(_Note) or _Note({})
        for name in {entry.segment for entry in note.entries.values()}:
            with contextlib.suppress(CacheDamaged):
                parts = (*KINDS, PROBLEMS)
                self._segments[name] = {p: self._store[f"{name}.{p}"].read() for p in parts}
        self._entries = {
            os.fsdecode(path): e for path, e in note.entries.items() if e.segment in self._segments
        }

    def _save(self) -> None:
        names = list(self._stored())
        for name, frames in self._segments.items():
            for part, frame in frames.items():
                names.append(f"{name}.{part}")
                if not self._store[names[-1]].looks_intact():
                    self._store.put(names[-1], frame, in_memory=True)
        note = _Note({os.fsencode(path): entry for path, entry in self._entries.items()})
        self._store.save(note, names, len(self._entries))
        if not any(m.kind == JOBS for entry in self._entries.values() for m in entry.members):
            self._runs.discard()

    def _stored(self) -> set[str]:
        """The names of the frames that hold the records of jobs."""
        members = (member for entry in self._entries.values() for member in entry.members)
        return {piece.stored for member in members for piece in member.pieces if piece.blocks}

    def _pieces_of(self, files: list[Found], lost: set[str]) -> dict[bytes, "ParsedPiece"]:
        """What was parsed of these files before they changed."""
        from logparse.read import ParsedPiece

        pieces: dict[bytes, ParsedPiece] = {}
        for entry in filter(None, (self._entries.get(file.path) for file in files)):
            for member in (member for member in entry.members if member.pieces):
                listed = self._segments[entry.segment][PROBLEMS][slice(*member.problems)]
                whole = (piece for piece in member.pieces if piece.stored not in lost)
                pieces |= {piece.digest: ParsedPiece(piece, listed) for piece in whole}
        return pieces

    def check(self) -> None:
        """Test all stored records and runs in full, so that the damaged ones are replaced."""
        self._store.check()
        self._runs.check()

    def _list(self) -> tuple[list[Listing], list[str]]:
        """List the paths. One that had files and has none, as if unmounted, keeps its listing."""
        listings = find_files(self._paths, *self._no_logs)
        vanished = []
        for index, (now, before) in enumerate(zip(listings, self.listings, strict=False)):
            if before.files and not now.files:
                listings[index] = before
                vanished.append(now.root)
        return listings, vanished

    def _merge_segments(self, files: list[Found]) -> None:
        """Move the rows still wanted from small or mostly outdated segments into one."""
        live = dict.fromkeys(self._segments, 0)
        for entry in self._entries.values():
            for member in entry.members:
                live[entry.segment] += member.row_count
        worn = {
            name
            for name, rows in live.items()
            if rows < max(SMALL_SEGMENT, sum(self._segments[name][k].height for k in KINDS) / 2)
        }
        paths = [
            f.path for f in sorted(files, key=_BY_NAME) if self._entries[f.path].segment in worn
        ]
        if not paths:
            return
        name = new_name()
        entries = [self._entries[path] for path in paths]
        merged = self._gather([(e.segment, member) for e in entries for member in e.members])
        self._segments[name] = {part: frame.rechunk() for part, frame in merged.items()}
        taken = dict.fromkeys(merged, 0)

        def next_rows(part: str, count: int) -> tuple[int, int]:
            taken[part] += count
            return taken[part] - count, taken[part]

        for path, entry in zip(paths, entries, strict=True):
            members = []
            for member in entry.members:
                rows = next_rows(member.kind, member.row_count)
                listed = next_rows(PROBLEMS, member.problem_count)
                members.append(msgspec.structs.replace(member, rows=rows, problems=listed))
            self._entries[path] = Entry(entry.fingerprint, name, members)

    def _gather(self, members: list[tuple[str, Member]]) -> Segment:
        ranges: dict[str, list[tuple[pl.DataFrame, tuple[int, int]]]] = defaultdict(list)
        for name, member in members:
            ranges[member.kind].append((self._segments[name][member.kind], member.rows))
            ranges[PROBLEMS].append((self._segments[name][PROBLEMS], member.problems))
        schemas = {key: kind.schema for key, kind in KINDS.items()} | {PROBLEMS: problems.SCHEMA}
        return {
            part: segment.join(segment.gather(ranges[part]), schema)
            for part, schema in schemas.items()
        }

    def lines(self) -> tuple[dict[str, ParsedRows], list[Skipped]]:
        """Each kind's rows as of the last update, and the files that gave none or not all."""
        skipped = [item for listing in self.listings for item in listing.skipped]
        named = []
        for file, entry in self._files():
            for member in entry.members:
                if member.skipped in (PILOTS, RANKS):
                    continue
                if member.skipped:
                    skipped.append(Skipped(file.name + member.suffix, member.skipped))
                elif member.skipped is None and not member.lines:
                    skipped.append(Skipped(file.name + member.suffix, HEADER_ONLY))
                if member.lines:
                    named.append((file.name + member.suffix, entry.segment, member))
        # The last written wins, and an export must never displace a log or a fuller export.
        named.sort(key=lambda item: (item[2].columns or math.inf, item[0]))
        means = [name for name, _, member in named if member.means]
        fuller = (m.has_rows and m.kind in (SAMPLES, JOBS) and not m.means for _, _, m in named)
        if means and any(fuller):
            reason = "an export of means, passed over since there are samples or jobs to read"
            skipped += [Skipped(name, reason) for name in means]
            named = [item for item in named if not item[2].means]
        if any(m.has_rows and m.kind == JOBS and not m.export for _, _, m in named):
            reason = "an export of runs, passed over since there is accounting to read"
            skipped += [Skipped(name, reason) for name, _, member in named if member.export]
            named = [item for item in named if not item[2].export]
        by_kind = {k: self._lines(k, [n for n in named if n[2].kind == k]) for k in KINDS}
        return by_kind, sorted(skipped)

    def profiles(self, kind: str) -> tuple[Found, ...]:
        """The folders, files and archives that hold PILOTS, or RANKS."""
        folders = [file for item in self.listings for own, file in item.folders if own == kind]
        files = [f for f, entry in self._files() if any(m.skipped == kind for m in entry.members)]
        return (*folders, *files)

    def fingerprints(self, kind: str) -> list[tuple[str, Fingerprint | str]]:
        """The fingerprints of one kind's files. While they stay the same, so do its rows."""
        return [
            (file.name, entry.fingerprint or entry.segment)
            for file, entry in self._files()
            if any(member.kind == kind for member in entry.members)
        ]

    def _files(self) -> Iterator[tuple[Found, Entry]]:
        return ((f, self._entries[f.path]) for listing in self.listings for f in listing.files)

    def _lines(self, kind: str, named: list[tuple[str, str, Member]]) -> ParsedRows:
        members, numbers = [member for _, _, member in named], range(len(named))
        frames = self._gather([(stored, member) for _, stored, member in named])
        owners = segment.repeated(numbers, (member.row_count for member in members)).alias("file")
        at_fault = segment.repeated(numbers, (member.problem_count for member in members)).alias(
            "file"
        )
        return ParsedRows(
            rows=segment.beside(frames[kind], owners),
            problems=frames[PROBLEMS].insert_column(0, at_fault),
            files=pl.Series("file", [name for name, _, _ in named], pl.String),
            members=members,
            names=[name for name, _, _ in named],
            records=self._store,
            runs=self._runs,
            parse_again=partial(_parse_again, self.listings, self._options),
        )


def _parse_again(
    listings: list[Listing], options: Options, names: set[str]
) -> tuple[list[Member], FrameStore]:
    from logparse.read import read_files

    files = [
        file
        for listing in listings
        for file in listing.files
        if any(f"{name}/".startswith(f"{file.name}/") for name in names)
    ]
    store = FrameStore(None, [], INDEX, "")
    _, members, _ = read_files(files, options, store, {})
    return [member for own in members.values() for member in own], store


def _is_current(entry: Entry, file: Found, lost: set[str]) -> bool:
    return entry.fingerprint == file.fingerprint and not (
        lost and any(piece.stored in lost for member in entry.members for piece in member.pieces)
    )


def _just_changed(file: Found, now: int) -> bool:
    """Whether a file changed so lately that a second change would leave the same fingerprint."""
    changed = file.fingerprint[2]
    tick = 2_000_000_000 if changed % 1_000_000_000 == 0 else 20_000_000
    return abs(now - changed) < tick
