"""Fused chains give what NumPy gives op by op, and keep the rules on overlap, failure and memory."""

import numpy as np
import pytest
import scipy.spatial
from hypothesis import given
from hypothesis import strategies as st

import teletensor as tt
from teletensor_protocol.v1.service_pb2 import GetTensorRequest
from tests.support.cases import floats, ints
from tests.support.compare import assert_same
from tests.support.servers import Server, eventually

SHAPES = [(3 * 2**16 + 5,), (420, 330), (2, 70_001), (3, 5, 9_001)]
MIB = 2**20


def assign(xp, a, b):
    a[...] = b
    return a


def in_place(name):
    def step(xp, a, b):
        return getattr(xp, name)(a, b, out=a) if a.dtype == np.result_type(a.dtype, b.dtype) else a

    return step


def shifted(xp, a, b):
    xp.add(a[..., 1:], a[..., :-1], out=a[..., 1:])
    return b


# Only exactly rounded ops, so that the results must be equal to the last bit.
STEPS = {
    "add": lambda xp, a, b: a + b,
    "multiply": lambda xp, a, b: a * b,
    "number": lambda xp, a, b: 3 - a,
    "root": lambda xp, a, b: xp.sqrt(abs(a)),
    "where": lambda xp, a, b: xp.where(a > b, a, 1),
    "half": lambda xp, a, b: a.astype(np.float16) / 3,
    "row": lambda xp, a, b: a - b[(0,) * (b.ndim - 1)],
    "element": lambda xp, a, b: a + b[(1,) * b.ndim],
    "reverse": lambda xp, a, b: a[::-1],
    "centre": lambda xp, a, b: a - xp.max(b, axis=-1, keepdims=True),
    "peak": lambda xp, a, b: xp.minimum(a, xp.min(b * 2, axis=0)),
    "add in place": in_place("add"),
    "maximum in place": in_place("maximum"),
    "shifted": shifted,
    "assign": lambda xp, a, b: assign(xp, a, b) if a.dtype == b.dtype else a,
}
slots = st.integers(0, 3)
programs = st.lists(st.tuples(st.sampled_from(sorted(STEPS)), slots, slots, slots), min_size=2, max_size=14)


def run(xp, program, arrays):
    held = list(arrays)
    for name, first, second, result in program:
        held[result] = STEPS[name](xp, held[first], held[second])
    return held


@pytest.fixture(scope="module")
def fused(server):
    with server.connect(device="cpu") as session:
        yield session


@given(programs, st.sampled_from(SHAPES), st.booleans(), st.booleans())
def test_random_chains_equal_numpy(fused, program, shape, recorded, keep_inputs):
    arrays = [floats(*shape, dtype=np.float32), floats(*shape, dtype=np.float32, seed=1), floats(*shape)]
    arrays.append(ints(*shape, dtype=np.int32))
    tensors = [tt.asarray(array, device=fused.device()) for array in arrays]
    kept = tensors.copy() if keep_inputs else []
    if recorded:
        actual = tt.jit(lambda xs: run(tt, program, xs))(tensors)
    else:
        actual = run(tt, program, (tensors.pop(0) for _ in range(4)))
    with np.errstate(all="ignore"):
        expected = run(np, program, arrays)
    for ours, theirs in zip([*actual, *kept], [*expected, *arrays], strict=False):
        np.testing.assert_array_equal(ours.numpy(), theirs, strict=True)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "any", "all"])
def test_large_reductions(fused, name, shape):
    for x in (floats(*shape, dtype=np.float32), ints(*shape, dtype=np.int8), ints(*shape, low=0, high=9999) > 0):
        tensor = tt.asarray(x, device=fused.device())
        for axis in {None, 0, -1, (0, len(shape) - 1)[: len(shape)]}:
            wide = x.astype(np.float64) if x.dtype == np.float32 else x
            expected = getattr(np, name)(wide, axis=axis).astype(getattr(np, name)(x[:1]).dtype)
            assert_same(getattr(tt, name)(tensor, axis), expected, 10)


@pytest.fixture(scope="module")
def tight():
    """Room for three tensors of 32 MiB, and a little more."""
    with Server("--memory-limit=104MiB", "--threads=2", "--no-shared-memory") as server:
        yield server


def test_temporaries_are_never_built(tight):
    def formula(a, b):
        return (a * b + a) * (a - b) + (a + 1) * (b + 2)

    with tight.connect():
        a, b = tt.full(8 * MIB, 3, tt.float32), tt.full(8 * MIB, 2, tt.float32)
        for fn in (formula, tt.jit(formula)):
            assert float(fn(a, b)[-1]) == formula(3, 2)


def test_a_result_that_does_not_fit_spoils_what_depends_on_it_and_no_more(tight):
    with tight.connect() as session:
        a, b = tt.ones(8 * MIB, tt.float32), tt.ones(8 * MIB, tt.float32)
        fits, too_many = a + 1, a + 2
        total = too_many.sum()
        b += too_many
        with pytest.raises(MemoryError, match=r"add: .*test_fusion.py"):
            session.sync()
        for spoiled in (too_many, total, too_many[:1]):
            with pytest.raises(MemoryError):
                spoiled.numpy()
        assert (float(fits.min()), float(b.max())) == (2, 1)


def test_a_chain_runs_although_its_client_never_waits(server, cpu):
    named = cpu.publish("written by a chain", np.zeros(2**17, np.int8))
    named += 1
    request = GetTensorRequest(name="written by a chain", raw=True)
    eventually(lambda: set(server.stub.GetTensor(request).tensor.raw_data) == {1})
    cpu.delete("written by a chain")


def test_pairwise_distances_never_build_their_differences():
    points = np.random.default_rng(0).random((400, 64))
    with Server("--memory-limit=32MiB") as server, server.connect():
        x = tt.asarray(points)
        distances = tt.sqrt(((x[:, None] - x[None]) ** 2).sum(-1))  # The differences would take 78 MiB.
        np.testing.assert_allclose(distances.numpy(), scipy.spatial.distance.cdist(points, points), atol=1e-12)
        with pytest.raises(MemoryError):
            (x[:, None] - x[None]).numpy()


def test_large_assignments_to_slices(cpu):
    def program(u, v):
        for _ in range(3):
            v[1:-1, 1:-1] = 0.5 * (u[:-2, 1:-1] - u[2:, 2:])
            u[1:-1, ::-1] = u[:-2] + v[2:]
            u[1:] = u[:-1]
            v[:, None] = u[:, None]
            v[:-1] = (-u)[None, 1:]
        return u, v

    values = np.random.default_rng(0).random((2, 500, 400))
    np.testing.assert_array_equal(tt.fetch(program(*map(tt.asarray, values))), program(*values))
