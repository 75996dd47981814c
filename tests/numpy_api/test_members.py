"""Attributes that share a tensor's storage, and slices that are taken again."""

import numpy as np
import pytest

import teletensor as tt
from tests.support.loops import start_endless_loop


def test_parts_and_flat_write_through(session):
    def program(z):
        z[::-1].real[0] = 7
        z.imag = -z.real
        z.T.flat[1::2] = [1j, 2j]
        z.flat[0] = z.flat[-1]
        z.view(z.real.dtype)[0, 1] = 9
        return z, z.T.strides, z.T.flags.f_contiguous, z[:, ::2].flags["C_CONTIGUOUS"], round(z.real.sum() / 3)

    values = np.arange(6).reshape(2, 3) * (1 + 2j)
    (ours, *our_facts), (theirs, *facts) = program(tt.asarray(values)), program(values)
    assert ours.tolist() == theirs.tolist() and our_facts == facts


def test_a_write_that_would_be_lost_is_refused(cpu):
    def zero_the_real_parts(z):
        z.real = 0

    with pytest.raises(ValueError, match="read-only"):
        tt.jit(zero_the_real_parts)(tt.asarray([1j]))
    with pytest.raises(ValueError, match="read-only"):
        tt.ones(2).imag[0] = 1


def test_a_slice_that_is_taken_again_costs_no_op_and_goes_with_its_base(cpu):
    x = tt.arange(6.0)
    for _ in range(20):
        x[1:] += x[:-1][0]
        x[0] += 1
    before = cpu.stats().ops
    assert x[1:].tolist() == [191, 192, 193, 194, 195] and cpu.stats().ops == before
    assert tt.grad(lambda x: x[1:].sum())(x).tolist() == [0, 1, 1, 1, 1, 1]
    for index in (slice(1.0, None), (slice(1, None), 0)):
        with pytest.raises((TypeError, IndexError)):
            x[index]
    assert x[1].shape == () and x[True].shape == (1, 6)
    del x
    assert cpu.stats().tensors == 0


def test_a_slice_that_was_cancelled_is_taken_anew(server, cpu):
    x = tt.arange(3)
    start_endless_loop(server, cpu)
    for _ in range(3):
        x[1:]
    cpu.cancel()
    assert x[1:].tolist() == [1, 2]
