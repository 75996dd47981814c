"""What the SDK and the server both know of the files that hold tensors."""

import ml_dtypes
import numpy as np

from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType

# A format that holds named tensors keeps a lone one under NumPy's name for it, and a note that it is no dict.
LONE_NAME = "arr_0"
LONE_NOTE = "one tensor"
NOTE_KEY = "teletensor"
TREE_KEY = "teletensor_tree"
"""Holds a tree's structure: in the metadata of a safetensors file, and with `.json` added as a member of an npz."""

FLOAT8 = {
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "F8_E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "F8_E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
}


def safetensors_name(dtype: DType) -> str:
    return {dtypes.BOOL: "BOOL", dtypes.BFLOAT16: "BF16"}.get(dtype) or f"{dtype.kind.upper()}{8 * dtype.itemsize}"


def needs_conversion(dtype: DType) -> bool:
    """Whether it is a dtype of numbers that a tensor cannot have, such as one of 8-bit floats."""
    return dtype.newbyteorder("=") not in dtypes.ALL and (dtype.kind in "fc" or dtype.type.__module__ == "ml_dtypes")
