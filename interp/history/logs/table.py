"""What every log format is first read into."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass
class RawLog:
    """A log under its own column names."""

    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    """In the order written. A column is float, with NaN where nothing was logged, or else text."""
    lists: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """Series that came without their steps."""
    notes: list[str] = field(default_factory=list)
