"""The users, and their habits."""

import numpy as np
import polars as pl

from clusteruse.demo.machine import GPU, SHARED, STANDARD
from clusteruse.demo.units import Values

# Each account, and what its jobs are called.
ACCOUNTS = {
    "climate": ("ocean-spinup", "ensemble", "regrid"),
    "materials": ("relax", "phonons", "band-structure"),
    "astrophysics": ("n-body", "halo-finder", "light-curves"),
    "chemistry": ("dynamics", "docking", "geometry-scan"),
    "engineering": ("wing-flow", "crash-test", "mesh"),
    "genomics": ("align", "assemble", "call-variants"),
    "neuroscience": ("train", "spike-sort", "segment"),
    "geophysics": ("wave-field", "inversion", "mantle"),
}
_USERS = 40
# By their numbers.
_IDLE_CORES, _IDLE_MEMORY, _LONG_LIMITS = (4, 7, 23), (2, 11, 18), (6, 9, 14, 31)


def draw_users(rng: np.random.Generator) -> pl.DataFrame:
    """One row each. `size` and `length` are factors on what is usual in the user's pool."""
    number = np.arange(1, _USERS + 1)

    def habit(usual: tuple[float, float], few: tuple[int, ...], odd: tuple[float, float]) -> Values:
        return np.where(
            np.isin(number, few), rng.uniform(*odd, _USERS), rng.uniform(*usual, _USERS)
        )

    accounts = list(ACCOUNTS)
    return pl.DataFrame(
        {
            "user": [f"user{n:02}" for n in number],
            "account": [accounts[(n - 1) % len(accounts)] for n in number],
            "pool": [(STANDARD, STANDARD, SHARED, STANDARD, GPU)[(n - 1) % 5].name for n in number],
            "activity": 1 / (number + 6.0),
            "size": rng.lognormal(0, 0.45, _USERS),
            "length": rng.lognormal(0, 0.35, _USERS),
            "failing": rng.uniform(0.02, 0.13, _USERS),
            "cpu_share": habit((0.78, 0.97), _IDLE_CORES, (0.12, 0.35)),
            "memory_share": habit((0.4, 0.8), _IDLE_MEMORY, (0.03, 0.1)),
            "caution": habit((1.3, 2.2), _LONG_LIMITS, (8, 20)),
        }
    )
