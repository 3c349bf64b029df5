"""Searching the board for servers, users, models, `free` and `idle`."""

import re
from collections.abc import Collection, Iterable
from itertools import pairwise

from clusteruse.questions.gpus.board import FREE, Board, Gpu

_FREE, _IDLE = FREE.casefold(), "idle"
_Terms = tuple[set[str], set[str], set[str]]  # whole names, the words of names, and their text


class Search:
    """Every word must match, each in the narrowest way that anything on the board does.

    So `g1` is that server and not g10, `ada` that user and no model, and `a10` not an A100.
    """

    def __init__(
        self, typed: str, board: Board, idle: Collection[object], absent: Iterable[str] = ()
    ) -> None:
        """`idle` has the keys of idle GPUs, and `absent` the servers that were never read."""
        self._idle, words = idle, typed.casefold().split()
        every = [self._of_gpu(gpu) for gpu in board.gpus]
        every += [_terms(name) for name in (*absent, *(s.name or "" for s in board.servers))]
        models = {(gpu.name or "").casefold() for gpu in board.gpus}
        pairs = (pair for pair in pairwise(words) if any(" ".join(pair) in m for m in models))
        of_models = {word for pair in pairs for word in pair}  # as in "6000 ada"

        def level(word: str) -> int:
            if word in (_FREE, _IDLE):
                return 0
            levels = range(word in of_models, 2)
            return next((n for n in levels if any(word in terms[n] for terms in every)), 2)

        self._levels = {word: level(word) for word in words}

    def finds(self, gpu: Gpu) -> bool:
        return (gpu.is_free or _FREE not in self._levels) and self._has_all(self._of_gpu(gpu))

    def finds_server(self, name: str) -> bool:
        return _FREE not in self._levels and self._has_all(_terms(name))

    def _of_gpu(self, gpu: Gpu) -> _Terms:
        holders = [*gpu.shares, *[_IDLE] * (gpu.key in self._idle)]
        return _terms(gpu.server or "", gpu.name or "", holders)

    def _has_all(self, terms: _Terms) -> bool:
        return all(
            word in terms[level] if level < 2 else any(word in text for text in terms[2])
            for word, level in self._levels.items()
        )


def _terms(server: str, model: str = "", holders: Collection[str] = ()) -> _Terms:
    names = {name.casefold() for name in (server, server.partition(".")[0], *holders)}
    texts = {*names, model.casefold()}
    return names, {word for text in texts for word in re.split(r"[\s._-]+", text)}, texts
