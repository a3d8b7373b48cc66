"""The one dtype in which heldonce holds text."""

from inspect import signature

import numpy as np
import pandas as pd

# This is the `str` of pandas 3, which pandas 2.2 calls otherwise. There `"str"` would spell blanks.
TEXT = (
    pd.StringDtype(na_value=np.nan)
    if "na_value" in signature(pd.StringDtype).parameters
    else pd.StringDtype("pyarrow_numpy")
)
