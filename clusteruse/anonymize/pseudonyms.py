"""Names to pseudonyms, by BLAKE2b in its keyed mode (RFC 7693)."""

import hashlib

import polars as pl

from clusteruse.errors import InputError

DIGEST_BYTES = 6


class Pseudonyms:
    def __init__(self, key: bytes) -> None:
        self._key = hashlib.sha256(key).digest()  # BLAKE2b takes no more than 64 bytes

    def of(self, kind: str, name: str) -> str:
        """As user-3fa91c0e5b7d. A user and a group of one name get unrelated ones."""
        return self._each(kind, [name])[0]

    def labels(self, kind: str, names: pl.Series) -> pl.Series:
        """For a column that figures are grouped by, where two names must never merge."""
        distinct = names.unique().drop_nulls()
        hidden = self._each(kind, distinct.to_list())
        if len(set(hidden)) < len(hidden):
            raise InputError(f"two {kind}s would get the same pseudonym; use another key")
        if not hidden:
            return names
        return names.replace_strict(distinct, pl.Series(hidden, dtype=names.dtype))

    def when_read(self, kind: str, names: pl.Expr) -> pl.Expr:
        """For text that may differ in millions of rows: only those asked for are hashed."""

        def hide(batch: pl.Series) -> pl.Series:
            distinct = batch.unique().drop_nulls()
            hidden = pl.Series(self._each(kind, distinct.to_list()), dtype=pl.String)
            return batch.replace(distinct, hidden)

        return names.map_batches(hide, pl.String, is_elementwise=True)

    def _each(self, kind: str, names: list[str]) -> list[str]:
        keyed = hashlib.blake2b(key=self._key, person=kind.encode(), digest_size=DIGEST_BYTES)
        hidden = []
        for name in names:
            digest = keyed.copy()
            digest.update(name.encode())
            hidden.append(f"{kind}-{digest.hexdigest()}")
        return hidden
