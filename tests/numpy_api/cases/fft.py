import numpy as np

from tests.numpy_api.drawing import call, case


def _finish(d, x, **options):
    options |= d.some(norm=d.pick(None, "ortho", "forward", "backward"))
    if not x.size and d.name.startswith(("fft.irfft", "fft.hfft")):
        # Padding no frequencies to a length makes NumPy read memory that it has not set.
        options = {name: value for name, value in options.items() if name not in ("n", "s")}
    # NumPy's `out` must also hold the steps between axes, and some of its functions drop it.
    if x.size and d.flag() and d.name in ("fft.fft", "fft.ifft", "fft.ihfft", "fft.fftn") and "s" not in options:
        x = x.astype(np.float64 if x.dtype.kind != "c" else np.complex128) if d.name == "fft.fftn" else x
        if x.dtype.kind != "c" or d.name != "fft.ihfft":
            options["out"] = np.zeros_like(getattr(np.fft, d.name[4:])(x, **options))
    return call(x, **options)


@case("fft.fft", "fft.ifft", "fft.rfft", "fft.irfft", "fft.hfft", "fft.ihfft", tolerance=3)
def _along_one(d):
    # Where an infinity turns into NaN depends on the order of the additions.
    x = d.array(d.shape((1, 3), side=(2, 6)), finite=True)
    return _finish(d, x, **d.some(n=d.integer(1, 7), axis=d.axis(x)))


@case(*(f"fft.{name}{rank}" for name in ("fft", "ifft", "rfft", "irfft") for rank in "2n"), tolerance=10)
def _along_many(d):
    x = d.array(d.shape((2, 3), side=(2, 5)), finite=True)
    axes = d.pick((0, 1), [-1, 0], (1, 1))
    return _finish(d, x, **d.some(s=(d.integer(1, 5), d.pick(3 if axes == (1, 1) else -1, 4)), axes=axes))


@case("fft.fftshift", "fft.ifftshift")
def _shift(d):
    x = d.array(ndim=(1, 3))
    return call(x=x, **d.some(axes=d.pick(d.axis(x), tuple(range(x.ndim)))))


@case("fft.fftfreq", "fft.rfftfreq")
def _frequencies(d):
    return call(n=d.integer(1, 9), **d.some(d=0.25))
