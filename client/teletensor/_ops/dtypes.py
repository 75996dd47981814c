"""The dtypes by their public names. Each is a `numpy.dtype`."""

from teletensor_protocol import dtypes

bool = dtypes.BOOL
int8 = dtypes.INT8
int16 = dtypes.INT16
int32 = dtypes.INT32
int64 = dtypes.INT64
uint8 = dtypes.UINT8
uint16 = dtypes.UINT16
uint32 = dtypes.UINT32
uint64 = dtypes.UINT64
float16 = dtypes.FLOAT16
bfloat16 = dtypes.BFLOAT16
float32 = dtypes.FLOAT32
float64 = dtypes.FLOAT64
complex64 = dtypes.COMPLEX64
complex128 = dtypes.COMPLEX128
