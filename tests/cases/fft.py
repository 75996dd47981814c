import numpy as np

import teletensor as tt
from tests.support.cases import Args, Case, complexes, floats, ints, of_kinds

REAL = [floats(3, 4, dtype=np.float32), ints(5)]
COMPLEX = [complexes(3, 4), complexes(5, dtype=np.complex64), *REAL]


def along_one(arrays):
    x = floats(3, 4)
    return [Args(x), Args(x, n=7, axis=0, norm="ortho"), Args(x, n=3, norm="forward"), *map(Args, arrays)]


def along_many(arrays):
    x = floats(2, 3, 4)
    resized = [Args(x, s=(3, 5), axes=(-1, 1), norm="ortho"), Args(x, s=(4, 2), axes=(0, 2), norm="forward")]
    return [Args(x), *resized, *map(Args, arrays)]


def reference(name):
    """NumPy hands a 0-d operand back as it is, where we still make it complex."""
    return lambda x, **keywords: getattr(np.fft, name)(x if x.ndim or x.dtype.kind == "c" else widened(x), **keywords)


def widened(x):
    return x.astype(np.result_type(x, np.complex64))


def with_dtype(function):
    return lambda n, d=1.0, dtype=np.float64: function(n, d).astype(dtype)


SPACINGS = [Args(1), Args(6, d=0.1), Args(5, d=np.array(0.5)), Args(5, dtype=np.float32)]
LONG = [lambda n: Args(2 * n, d=0.1), lambda n: Args(2 * n, dtype=np.float32)]
SHIFTS = [Args(floats(3, 4), axes=0), Args(floats(2, 3, 5), axes=(-1, 0)), *map(Args, of_kinds("biufc", 3, 4))]
SPREAD = {"extremes_agree": "where an infinity turns into NaN depends on how the library factors the transform"}

CASES = [
    *(
        Case(getattr(tt.fft, name), samples, reference(name), exempt=SPREAD, half_as=half_as)
        for names, samples, half_as in [
            ("fft ifft", along_one(COMPLEX), None),
            ("irfft hfft", along_one(COMPLEX), np.float32),
            ("rfft ihfft", along_one(REAL), None),
            ("fftn ifftn", along_many(COMPLEX), None),
            ("irfftn", along_many(COMPLEX), np.float32),
            ("rfftn", along_many(REAL), None),
        ]
        for name in names.split()
    ),
    Case(tt.fft.fftfreq, SPACINGS, with_dtype(np.fft.fftfreq), large=LONG),
    Case(tt.fft.rfftfreq, SPACINGS, with_dtype(np.fft.rfftfreq), large=LONG),
    Case(tt.fft.fftshift, SHIFTS, np.fft.fftshift),
    Case(tt.fft.ifftshift, SHIFTS, np.fft.ifftshift),
]
