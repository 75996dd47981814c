"""Small calls of a recorded program, which the server runs as one stretch, give what NumPy gives."""

import numpy as np
import pytest

import teletensor as tt


def program(u, n, scale):
    u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    u[1:] += u[:-1]
    u[:, 0] = u[::-1, 1]
    mixed = u.T * scale + n
    mixed[0, 1:] = 5
    mixed[1] -= mixed[2]
    n[::2] = u[0, ::2]
    return mixed[1:, ::-2], mixed > 3, u[2, 2:3][0] * 2, -n


@pytest.mark.parametrize("named", [False, True])
def test_views_writes_and_results(cpu, named):
    u, n = np.arange(25.0).reshape(5, 5) ** 2, np.arange(5, dtype=np.int32)
    larger = tt.asarray(np.concatenate([u, u]))
    ours, recorded = [(cpu.publish("stretch", larger) if named else larger)[5:], tt.asarray(n)], tt.jit(program)
    for scale in (0.5, -2.0, 3.0):
        before, untouched = tt.fetch_async(ours[0]), u.copy()
        for actual, expected in zip(
            tt.fetch([*recorded(*ours, scale), *ours]), [*program(u, n, scale), u, n], strict=True
        ):
            np.testing.assert_array_equal(actual, expected, strict=True)
        assert np.array_equal(before.result(), untouched)
    if named:
        cpu.delete("stretch")


def test_a_copy_that_was_put_off_is_made_before_a_stretch_writes(cpu):
    layer = tt.nn.Module()
    layer.w = tt.ones(4)
    kept = layer.state_dict()
    tt.jit(lambda w: w.__iadd__(w * 2 + 1))(layer.w)
    assert (kept["w"].tolist(), layer.w.tolist()) == ([1] * 4, [4] * 4)


def test_a_spoiled_input_spoils_only_what_depends_on_it(cpu):
    good = tt.ones(1)
    first, second = tt.jit(lambda a, b: (a * 2 + 1, b * 2 + 1))(good, good[tt.asarray([5])])
    assert first.tolist() == [3]
    with pytest.raises(IndexError):
        second.numpy()
