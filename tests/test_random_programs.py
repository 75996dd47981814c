"""Random programs of views, writes and ops, each run side by side on NumPy and on the server."""

import operator

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import teletensor as tt

BINARY = ["add", "subtract", "multiply", "maximum", "minimum"]


@pytest.fixture(scope="module", autouse=True)
def session(server, device):
    with server.connect(device=device) as session:
        yield session


class Program:
    """Pairs of an array and a tensor that must stay equal, whatever is done to any of them."""

    def __init__(self, random, dtype):
        self.random, self.dtype = random, dtype
        self.pairs = [self.fresh(shape) for shape in ((4, 4), (2, 3, 4), (6,))]

    def fresh(self, shape):
        array = self.random.integers(-9, 10, shape).astype(self.dtype)
        return np.asarray(array), tt.asarray(array)

    def one_of(self, items):
        return items[self.random.integers(len(items))]

    def keep(self, array, tensor):
        # NumPy gives one element as a scalar, which is a copy too.
        self.pairs.append((np.asarray(array), tensor))

    def keep_new(self, array, tensor):
        """Our new results are row-major and NumPy's follow their operands, which would decide later reshapes."""
        self.keep(np.array(array, order="C"), tensor)

    def window(self, count, length):
        """A slice, of any step, that picks `count` elements of an axis."""
        step = self.one_of([step for step in (1, -1, 2, -2) if (count - 1) * abs(step) < length])
        reach = (count - 1) * abs(step)
        low = int(self.random.integers(length - reach))
        return slice(low, low + reach + 1, step) if step > 0 else slice(low + reach, low - 1 if low else None, step)

    def basic_index(self, shape):
        def entry(length):
            if self.random.random() < 0.2:
                return int(self.random.integers(-length, length))
            return self.window(int(self.random.integers(1, length + 1)), length)

        return (*map(entry, shape), *self.one_of([(), (), (None,), (...,)]))

    def array_index(self, shape):
        if not shape or self.random.random() < 0.4:
            return (np.asarray(self.random.random(shape[: self.random.integers(len(shape) + 1)]) < 0.7),)
        picks = [self.random.integers(-length, length, 3) for length in shape]
        return tuple(self.one_of([pick, pick, slice(None, None, -1)]) for pick in picks)

    def operand(self, shape):
        """Something of that shape: where one fits, a part of a kept pair, which may overlap the destination."""
        for position in self.random.permutation(len(self.pairs)) if 0 not in shape else ():
            array, tensor = self.pairs[position]
            if array.ndim >= len(shape) and all(map(operator.le, shape, array.shape)):
                index = (*map(self.window, shape, array.shape), *[0] * (array.ndim - len(shape)), ...)
                return self.one_of([(array[index], tensor[index])] * 5 + [(3, 3)])
        return self.fresh(shape)

    def write(self, array, on_numpy, on_server):
        if array.flags.writeable:
            on_numpy()
            on_server()
        else:
            with pytest.raises(ValueError, match="read-only"):
                on_server()

    # The steps. Each works on one kept pair.

    def slice(self, array, tensor):
        index = self.basic_index(array.shape)
        self.keep(array[index], tensor[index])

    def transpose(self, array, tensor):
        axes = self.random.permutation(array.ndim).tolist()
        self.keep(array.transpose(axes), tt.permute_dims(tensor, axes))

    def reshape(self, array, tensor):
        factor = self.one_of([n for n in range(1, array.size + 1) if array.size % n == 0])
        shape = self.one_of([(-1,), (factor, -1), (-1, 1, factor)])
        self.keep(array.reshape(shape), tensor.reshape(shape))

    def ravel(self, array, tensor):
        self.keep(array.ravel(), tt.ravel(tensor))

    def broadcast(self, array, tensor):
        self.keep(np.broadcast_to(array, (2, *array.shape)), tt.broadcast_to(tensor, (2, *array.shape)))

    def gather(self, array, tensor):
        index = self.array_index(array.shape)
        picked = array[index]
        if picked.size and any(isinstance(entry, np.ndarray) for entry in index):
            self.keep_new(picked, tensor[index])

    def compute(self, array, tensor):
        name, (other, remote) = self.one_of(BINARY), self.operand(array.shape)
        self.keep_new(getattr(np, name)(array, other), getattr(tt, name)(tensor, remote))

    def compute_into(self, array, tensor):
        name, (a, x), (b, y) = self.one_of(BINARY), self.operand(array.shape), self.operand(array.shape)
        self.write(array, lambda: getattr(np, name)(a, b, out=array), lambda: getattr(tt, name)(x, y, out=tensor))

    def update(self, array, tensor):
        other, remote = self.operand(array.shape)
        self.write(
            array,
            lambda: np.copyto(array, 2 * array - other),
            lambda: tt.add_update(tensor, remote, alpha=2, beta=-1),
        )

    def copy_data(self, array, tensor):
        other, remote = self.one_of(self.pairs)
        count = min(array.size, other.size)
        self.write(
            array,
            lambda: array.flat.__setitem__(slice(array.size - count, None), other.flatten()[:count]),
            lambda: tt.copy_data(tensor, remote, count, dst_offset=array.size - count),
        )

    def assign(self, array, tensor):
        index = self.one_of([self.basic_index, self.array_index])(array.shape)
        other, remote = self.operand(array[index].shape)
        value = np.array(other, order="C")
        self.write(array, lambda: array.__setitem__(index, value), lambda: tensor.__setitem__(index, remote))

    def add_in_place(self, array, tensor):
        index = self.one_of([self.basic_index, self.array_index])(array.shape)
        other, remote = self.operand(array[index].shape)

        def on_numpy():
            array[index] = np.array(array[index] + other, order="C")

        def on_server():
            tensor[index] += remote

        self.write(array, on_numpy, on_server)

    def check(self):
        for array, tensor in self.pairs:
            np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


MAKING = ["slice", "slice", "transpose", "reshape", "ravel", "broadcast", "gather", "compute"]
WRITING = ["compute_into", "update", "copy_data", "assign", "assign", "add_in_place"]


@settings(max_examples=50)
@given(
    steps=st.lists(st.sampled_from(MAKING + WRITING), min_size=8, max_size=25),
    seed=st.integers(0, 2**32),
    dtype=st.sampled_from([np.int64, np.float64, np.int8]),
)
def test_programs_match_numpy(steps, seed, dtype):
    program = Program(np.random.default_rng(seed), dtype)
    with np.errstate(over="ignore"):
        for step in steps:
            getattr(program, step)(*program.one_of(program.pairs))
    program.check()
    # A mark written through each tensor in turn shows in exactly those that NumPy lets share its elements.
    for mark, (array, tensor) in enumerate(program.pairs, 50):
        if array.flags.writeable:
            array[...], tensor[...] = mark, mark
            everything = np.concatenate([array for array, _ in program.pairs], axis=None)
            np.testing.assert_array_equal(tt.concat([x for _, x in program.pairs], axis=None).numpy(), everything)


BOUND = st.none() | st.integers(-5, 5)
SMALL = hnp.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)
ENTRY = st.one_of(
    st.integers(-4, 3),
    st.builds(slice, BOUND, BOUND, st.sampled_from([None, 1, 2, -1, -3])),
    st.sampled_from([None, ..., slice(None), True, False, [], [0, -1], 0.5]),
    hnp.arrays(np.int64, SMALL, elements=st.integers(-3, 2)),
    hnp.arrays(np.int32, st.sampled_from([(2,), (2, 1)]), elements=st.integers(-1, 1)),
    hnp.arrays(bool, st.sampled_from([(2,), (3,), (2, 3), (3, 3)])),
)
INDEX = st.lists(ENTRY, max_size=4).map(tuple)
SHAPE = st.sampled_from([(3, 3, 3), (2, 3, 2, 3), (3, 2), (3,), (), (3, 0, 2)])


def outcome(action):
    """The result, or the built-in class of the error."""
    try:
        return action()
    except (IndexError, ValueError, TypeError) as error:
        return next(kind for kind in (IndexError, ValueError, TypeError) if isinstance(error, kind))
    except DeprecationWarning as warning:  # See `strictly`.
        assert isinstance(warning.__context__ or warning.__cause__, IndexError)
        return IndexError


def remotely(index):
    return tuple(tt.asarray(entry) if isinstance(entry, np.ndarray) else entry for entry in index)


def numbered(shape):
    return np.arange(np.prod(shape), dtype=np.float64).reshape(shape)


# Older NumPy only warns of an index that is out of range where the result is empty.
strictly = pytest.mark.filterwarnings("error:Out of bound index found:DeprecationWarning")


@strictly
@settings(max_examples=250)
@given(shape=SHAPE, index=INDEX, on_server=st.booleans())
@example(shape=(3, 0, 2), index=(np.array([], np.int64), np.array(0)), on_server=True)
def test_reading_matches_numpy(shape, index, on_server):
    array = numbered(shape)
    expected = outcome(lambda: array[index])
    actual = outcome(lambda: tt.asarray(array)[remotely(index) if on_server else index].numpy())
    if isinstance(expected, type):
        assert actual is expected
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


@strictly
@settings(max_examples=250)
@given(shape=SHAPE, index=INDEX, on_server=st.booleans(), fit=st.sampled_from(["whole", "row", "number", "wrong"]))
def test_assignment_matches_numpy(session, shape, index, on_server, fit):
    array = numbered(shape)
    tensor = tt.asarray(array)
    target = getattr(outcome(lambda: array[index]), "shape", None)
    shapes = {} if not target else {"whole": target, "row": target[-1:], "wrong": (7,)}
    value = -1 - numbered(shapes[fit]) if fit in shapes else -1.0

    def assign():
        tensor[remotely(index) if on_server else index] = value
        session.sync()

    expected = outcome(lambda: array.__setitem__(index, value))
    assert outcome(assign) is expected
    np.testing.assert_array_equal(tensor.numpy(), array if expected is None else numbered(shape))
