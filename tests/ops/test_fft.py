"""What the case table cannot say about Fourier transforms."""

import numpy as np
import pytest

import teletensor as tt
from tests.support.cases import complexes, floats
from tests.support.compare import assert_same


def test_long_transforms_which_take_another_library(session):
    x = floats(2, 40_009, dtype=np.float32)
    spectrum = tt.fft.rfft(x, norm="ortho")
    assert_same(spectrum, np.fft.rfft(x, norm="ortho"))
    assert_same(tt.fft.irfft(spectrum, n=40_009, norm="ortho"), x)
    assert_same(tt.fft.ifftn(tt.fft.fftn(x)), x.astype(np.complex64))


def test_many_axes_and_none(session):
    x = complexes(*[2] * 9)
    assert_same(tt.fft.fftn(x), np.fft.fftn(x))
    assert_same(tt.fft.irfftn(x), np.fft.irfftn(x))
    assert_same(tt.fft.fftn(x, axes=()), x)


def test_a_length_of_minus_one_keeps_the_axis(session):
    x = complexes(3, 4)
    assert_same(tt.fft.irfftn(x, s=(-1, -1), axes=(0, 1)), np.fft.irfftn(x, s=(3, 4), axes=(0, 1)))


def test_padding_past_the_memory_limit_is_refused(session):
    with pytest.raises(MemoryError):
        tt.fft.fft(tt.ones(2), n=2**39).numpy()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: tt.fft.fft(x, n=0), ValueError, "fft: a transform needs at least one point"),
        (lambda x: tt.fft.irfft(x[:, :1]), ValueError, "at least one point"),
        (lambda x: tt.fft.fft(x, axis=2), np.exceptions.AxisError, "axis 2"),
        (lambda x: tt.fft.fft(x, norm="none"), ValueError, "one of backward, ortho, forward"),
        (lambda x: tt.fft.rfftn(x, axes=()), ValueError, "no axis to transform"),
        (lambda x: tt.fft.rfft(x * 1j), TypeError, "not complex128"),
        (lambda x: tt.fft.fftfreq(0), ValueError, "at least one point"),
        (lambda x: tt.fft.fftfreq(3, d=x), ValueError, "one real number"),
        (lambda x: tt.fft.rfftfreq(3, dtype=tt.int32), TypeError, "expected float dtype"),
    ],
)
def test_mistakes(cpu, call, error, words):
    with pytest.raises(error, match=words) as caught:
        call(tt.ones((2, 3)))
    assert isinstance(caught.value, tt.Error)
