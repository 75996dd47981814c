"""Runs the same PyTorch code on the CPU and on the device, and compares results and gradients."""

import copy

import torch
from torch.utils._pytree import tree_leaves, tree_map


def _tensors(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def _moved(x, place):
    if isinstance(x, torch.nn.Module):
        return copy.deepcopy(x).to(place)
    if isinstance(x, torch.Tensor):
        return x.detach().to(place, copy=True).requires_grad_(x.is_floating_point())
    return x


def converted(tree, dtype):
    """Copies of the modules and tensors, with their floats in `dtype`."""

    def convert(x):
        if isinstance(x, torch.nn.Module):
            return copy.deepcopy(x).to(dtype)
        return x.to(dtype) if isinstance(x, torch.Tensor) and x.is_floating_point() else x

    return tree_map(convert, tree)


def run(function, arguments, place, order=1):
    """The results, then `order` rounds of gradients for the arguments and parameters, then the modules' buffers."""
    function, arguments = tree_map(lambda x: _moved(x, place), (function, arguments))
    modules = [x for x in tree_leaves((function, arguments)) if isinstance(x, torch.nn.Module)]
    variables = [x for x in (*_tensors(arguments), *(p for m in modules for p in m.parameters())) if x.requires_grad]
    rounds, generator = [_tensors(function(*arguments))], torch.Generator().manual_seed(0)
    for step in range(order):
        outputs = [y for y in rounds[-1] if y is not None and y.requires_grad]
        weights = [torch.randn(y.shape, generator=generator).to(place, y.dtype) for y in outputs]
        rounds.append(
            torch.autograd.grad(outputs, variables, weights, create_graph=step + 1 < order, allow_unused=True)
        )
    return [*rounds, [buffer for module in modules for buffer in module.buffers()]]


def telling_strides(t):
    return [stride for stride, length in zip(t.stride(), t.shape, strict=True) if length > 1 and t.numel()]


def assert_same(found, expected, **tolerances):
    found = tree_map(lambda x: x.cpu() if isinstance(x, torch.Tensor) else x, found)
    torch.testing.assert_close(found, expected, equal_nan=True, **tolerances)
