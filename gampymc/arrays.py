"""Names for the array types that annotations use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.integer[Any]]
type Booleans = NDArray[np.bool_]
