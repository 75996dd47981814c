"""The containers that `grad`, `jit` and `while_loop` look into, and give back as they came."""

from collections import Counter, OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass, field

import pytest

import teletensor as tt


@dataclass
class Plain:
    b: object
    a: object


@dataclass(frozen=True, slots=True)
class Checked:
    b: object
    a: object = field(kw_only=True)

    def __post_init__(self):
        assert float(self.b) == 2


class Attributes(dict):
    __getattr__ = dict.__getitem__


class Items(list):
    pass


CONTAINERS = {
    "dict": lambda b, a: {"b": b, "a": a},
    "OrderedDict": lambda b, a: OrderedDict(b=b, a=a),
    "defaultdict": lambda b, a: defaultdict(list, b=b, a=a),
    "Counter": lambda b, a: Counter(b=b, a=a),
    "dict subclass": lambda b, a: Attributes(b=b, a=a),
    "list subclass": lambda b, a: Items([b, a]),
    "namedtuple": namedtuple("Pair", "b a"),
    "dataclass": Plain,
    "frozen dataclass": lambda b, a: Checked(b, a=a),
}


def items(tree):
    return list(tree.values()) if isinstance(tree, dict) else [tree.b, tree.a] if hasattr(tree, "b") else tree


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_a_container_keeps_its_type_and_order(cpu, make):
    tree = make(tt.asarray(2.0), tt.asarray(3.0))
    gradient = tt.grad(lambda t: items(t)[0] ** 2 * items(t)[1])
    looped = tt.while_loop(lambda t: items(t)[1] < 0, lambda t: t, tree)
    for result, expected in [(gradient(tree), [12, 4]), (tt.jit(gradient)(tree), [12, 4]), (looped, [2, 3])]:
        assert type(result) is type(tree)
        assert list(map(float, items(result))) == expected


def test_a_recording_holds_for_one_order_of_keys(cpu):
    first = tt.jit(lambda d: next(iter(d.values())) + 0)
    assert [int(first({"a": 1, "b": 2})), int(first({"b": 2, "a": 1}))] == [1, 2]


def test_hashable_options_stay_static(cpu):
    @dataclass(frozen=True)
    class Options:
        length: int

    zeros = tt.jit(lambda options: tt.zeros(options.length))
    assert [zeros(Options(n)).shape for n in (2, 3)] == [(2,), (3,)]
