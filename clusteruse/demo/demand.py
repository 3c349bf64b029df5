"""How much of a pool its users want, hour by hour."""

import numpy as np

from clusteruse.demo.machine import Pool
from clusteruse.demo.units import DAY, HOUR, Integers, Values

_LEVELS = {"standard": 1.2, "shared": 1.45, "gpu": 0.7}
_LAGS = range(0, 120, 10)  # days


def demand(pool: Pool, hours: Integers, end: int, rng: np.random.Generator) -> Values:
    """As a share of the pool's slots. Above 1, a queue forms."""
    days_ago = (end - hours) / DAY
    daily = np.sin((hours % DAY / HOUR - 8) / 24 * 2 * np.pi)
    weekly = np.cos((hours / DAY + 0.4) / 7 * 2 * np.pi)  # 1970 began on a Thursday
    day_of_year = hours / DAY % 365.2425
    summer = np.exp(-(((day_of_year - 222) / 16) ** 2))
    new_year = np.exp(-((((day_of_year + 20) % 365.2425 - 16) / 5) ** 2))
    # Users take some months to grow into new nodes.
    nodes, _ = pool.nodes_at(hours)
    a_while_ago = np.mean(
        [pool.nodes_at(np.maximum(hours - d * DAY, hours[0]))[0] for d in _LAGS], 0
    )
    unused = 0.6 * (1 - a_while_ago / nodes) + 0.28 * days_ago / days_ago[0]
    slow = 0.05 * _drift(len(hours), 8 * 24, rng) - 0.3 * (summer + new_year) - unused
    # Whatever the date, the demo opens on an ordinary fortnight.
    slow *= np.clip(days_ago / 14 - 1, 0, 1)
    quick = 0.26 * daily + 0.07 * weekly + 0.025 * _drift(len(hours), 3, rng)
    wanted: Values = _LEVELS[pool.kind.name] * np.maximum(0.97 + slow + quick, 0.1)
    return wanted


def _drift(count: int, steps: int, rng: np.random.Generator) -> Values:
    """Noise of unit size that takes about this many steps to change."""
    spectrum = np.fft.rfft(rng.normal(size=count))
    noise = np.fft.irfft(spectrum / (1 + (np.fft.rfftfreq(count) * steps * 6) ** 2), count)
    scaled: Values = noise / noise.std()
    return scaled
