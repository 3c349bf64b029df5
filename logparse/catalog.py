"""What is known of the files under some paths, kept current by reading only what changed."""

import math
import os
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec
import polars as pl

from logparse import problems
from logparse.cache import Cache
from logparse.find import Found, Listing, Skipped, find_files
from logparse.segment import Entry, Member, Segment, beside, gather, join, repeated
from logparse.snapshots.read import ROWS, Progress, read_files
from logparse.snapshots.settle import Snapshots, settle

# A segment with fewer rows is merged into the next one written, so that few ever pile up.
SMALL_SEGMENT = 50_000


class Catalog:
    """Not safe for two threads at once."""

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]],
        date_order: str | None = None,
        cache: Path | None = None,
    ) -> None:
        self._paths, self._date_order, self._cache_folder = list(paths), date_order, cache
        # With several paths, their spelling is part of each file's name, which may lend a date.
        spelling = sorted(os.fspath(path) for path in self._paths) if len(self._paths) > 1 else ""
        self._cache = Cache(cache, self._paths, f"{date_order} {spelling!a}") if cache else None
        self._entries: dict[str, Entry] = {}
        self._segments: dict[str, Segment] = {}
        self.listings: list[Listing] = []
        self.vanished: list[str] = []  # paths that are gone for now, whose last rows are kept
        self.files_parsed = 0  # by the last update

    def update(self, progress: Progress | None = None) -> bool:
        """Look at the files again. Returns whether anything changed."""
        if not self.listings and self._cache:
            self._entries, self._segments = self._cache.load()
        started = time.time_ns()
        listings, vanished = self._list()
        files = [found for listing in listings for found in listing.files]
        away = {found.path for item in listings if item.root in vanished for found in item.files}
        entries = {
            found.path: entry
            for found in files
            if (entry := self._entries.get(found.path))
            and (entry.fingerprint == found.fingerprint or found.path in away)
        }
        stale = sorted((found for found in files if found.path not in entries), key=_by_name)
        changed = False
        if stale:
            segment, members, unreadable = read_files(stale, self._date_order, progress)
            name = os.urandom(8).hex()
            self._segments[name] = segment
            for found in stale:
                settled = found.path not in unreadable and not _just_changed(found, started)
                entry = Entry(found.fingerprint if settled else None, name, members[found.path])
                entries[found.path] = entry
                # A file that is still unreadable is no news.
                earlier = self._entries.get(found.path)
                if (
                    found.path in unreadable
                    and earlier
                    and earlier.members[-1:] == entry.members[-1:]
                ):
                    entries[found.path] = earlier
                else:
                    changed = True
        changed |= entries.keys() != self._entries.keys()
        self._entries, self.files_parsed = entries, len(stale)
        if changed:
            self._merge_segments(files)
        used = {entry.segment for entry in entries.values()}
        self._segments = {name: s for name, s in self._segments.items() if name in used}
        if changed and self._cache:
            self._cache.save(self._entries, self._segments)
        changed |= listings != self.listings or vanished != self.vanished
        self.listings, self.vanished = listings, vanished
        return changed

    def _list(self) -> tuple[list[Listing], list[str]]:
        """A path that had files and now has none, as an unmounted one, keeps its last listing."""
        listings = find_files(self._paths, ignore=self._cache_folder)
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
                live[entry.segment] += member.rows[1] - member.rows[0]
        worn = {
            name
            for name, rows in live.items()
            if rows < max(SMALL_SEGMENT, self._segments[name].rows.height / 2)
        }
        paths = [
            f.path for f in sorted(files, key=_by_name) if self._entries[f.path].segment in worn
        ]
        if not paths:
            return
        name = os.urandom(8).hex()
        entries = [self._entries[path] for path in paths]
        merged = self._gather([(e.segment, member) for e in entries for member in e.members])
        self._segments[name] = Segment(merged.rows.rechunk(), merged.problems.rechunk())
        row = problem = 0
        for path, entry in zip(paths, entries, strict=True):
            members = []
            for member in entry.members:
                rows = (row, row := row + member.rows[1] - member.rows[0])
                listed = (problem, problem := problem + member.problems[1] - member.problems[0])
                members.append(msgspec.structs.replace(member, rows=rows, problems=listed))
            self._entries[path] = Entry(entry.fingerprint, name, members)

    def _gather(self, members: list[tuple[str, Member]]) -> Segment:
        rows = gather((self._segments[name].rows, m.rows) for name, m in members)
        listed = gather((self._segments[name].problems, m.problems) for name, m in members)
        return Segment(join(rows, ROWS), join(listed, problems.SCHEMA))

    def snapshots(
        self, zone: str | None = None, cluster: str | None = None
    ) -> tuple[Snapshots, list[Skipped]]:
        """The samples as of the last update, and the files that gave none or not all."""
        skipped = [item for listing in self.listings for item in listing.skipped]
        named = []
        for found in (found for listing in self.listings for found in listing.files):
            entry = self._entries[found.path]
            for member in entry.members:
                if member.skipped:
                    skipped.append(Skipped(found.name + member.suffix, member.skipped))
                elif member.skipped is None and not member.lines:
                    skipped.append(Skipped(found.name + member.suffix, "only a header or comments"))
                if member.lines:
                    named.append((found.name + member.suffix, entry.segment, member))
        # The last written wins, and an export must never displace a log or a fuller export.
        named.sort(key=lambda item: (item[2].columns or math.inf, item[0]))
        means = [name for name, _, member in named if member.means]
        if means and any(m.rows[0] < m.rows[1] and not m.means for _, _, m in named):
            reason = "an export of means, passed over since there are samples to read"
            skipped += [Skipped(name, reason) for name in means]
            named, means = [item for item in named if not item[2].means], []

        members = [member for _, _, member in named]
        rows, listed = self._gather([(segment, member) for _, segment, member in named])
        numbers = range(len(named))
        owners = repeated(numbers, (m.rows[1] - m.rows[0] for m in members))
        rows = beside(rows, owners.alias("file"))
        listed = listed.insert_column(
            0, repeated(numbers, (m.problems[1] - m.problems[0] for m in members)).alias("file")
        )
        files = pl.Series("file", [name for name, _, _ in named], pl.String)
        lines = sum(member.lines for member in members)
        found_samples = settle(
            rows, listed, files, lines, zone=zone, cluster=cluster, means=bool(means)
        )
        return found_samples, sorted(skipped)


def _by_name(found: Found) -> str:
    return found.name


def _just_changed(found: Found, now: int) -> bool:
    """A second change within the same tick of the file system's clock would not show."""
    changed = found.fingerprint[2]
    tick = 2_000_000_000 if changed % 1_000_000_000 == 0 else 20_000_000
    return abs(now - changed) < tick
