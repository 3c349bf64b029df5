"""In the simulation, a time is whole seconds since 1970 in UTC."""

import numpy as np
from numpy.typing import NDArray

MINUTE, HOUR, DAY = 60, 3600, 86_400
YEAR = 365 * DAY
NEVER = 2**40

Integers = NDArray[np.int64]
Values = NDArray[np.float64]
