"""Kernels for connectionist temporal classification: the forward-backward algorithm, on logarithms.

A target of L labels has 2L + 1 states, with a blank before, between and after the labels. At each step an alignment
stays in its state, moves to the next, or skips the blank between two different labels.
"""

import math
from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, OutOfRange
from teletensor_protocol.ops import criteria
from teletensor_protocol.ops import losses as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.checks import checked_indices
from teletensor_server.kernels.losses import reduced
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope


def _scratch(logits: Spec, labels: Spec, input_lengths: Spec | None) -> int:
    steps, batch, _ = logits.shape
    return 8 * (4 * logits.size + 8 * (steps + 2) * batch * (2 * labels.shape[1] + 3))


@kernel(ops.CTC_LOSS, ops.CTC_LOSS_KEEPING, scratch=_scratch)
def ctc_loss(
    xp: Namespace,
    logits: Array,
    labels: Array,
    input_lengths: Array | None,
    *,
    padding_mask: int,
    reduction: str,
    scope: Scope,
    keep: bool = False,
) -> Any:
    steps, batch, classes = logits.shape
    states, last = _states(xp, labels, padding_mask, classes)
    lengths = _lengths(xp, input_lengths, steps, batch)
    if not batch:
        return reduced(xp.zeros((0,), logits.dtype), reduction, xp.zeros_like(logits) if keep else None)
    losses, slope = _align(xp, scope, xp.log_softmax(logits, -1), states, last, lengths, keep)
    return reduced(losses, reduction, slope)


@kernel(ops.CTC_LOSS, ops.CTC_LOSS_KEEPING, library="torch", when=lambda logits, *_: logits.size > 0, scratch=_scratch)
def fused_ctc_loss(
    xp: Namespace,
    logits: Array,
    labels: Array,
    lengths: Array | None,
    *,
    padding_mask: int,
    reduction: str,
    keep: bool = False,
) -> Any:
    states, last = _states(xp, labels, padding_mask, logits.shape[2])
    logs, lengths = xp.log_softmax(logits, -1), _lengths(xp, lengths, *logits.shape[:2])
    losses, slope = xp.fused_ctc(logs, states[:, 1::2], lengths, last[:, 0] // 2, 0, keep)
    # PyTorch gives NaN for a class that is masked with -inf.
    return reduced(losses, reduction, None if slope is None else xp.where(logs == -math.inf, 0, slope))


def _align(
    xp: Namespace, scope: Scope, logs: Array, states: Array, last: Array, lengths: Array, keep: bool
) -> tuple[Array, Array | None]:
    """Each sequence's loss, and with `keep` its gradient for the logits. That of an impossible target is zero."""
    steps, batch, classes = logs.shape
    rows, positions = xp.arange(batch), xp.arange(states.shape[1])
    zero, never = xp.zeros((), logs.dtype), xp.full((), -math.inf, logs.dtype)
    counts = (xp.arange(steps)[:, None] < lengths)[..., None]
    emitted = xp.where(counts & (positions <= last), logs[:, rows[:, None], states], never)
    skips = xp.where(states[:, 2:] != states[:, :-2], zero, never)

    # Row t of `alphas` is the chance of being in each state after t steps.
    alphas = xp.full((steps + 1, *states.shape), -math.inf, logs.dtype)
    alphas[0, :, 0] = 0
    for step in range(steps):
        scope.check_cancelled()
        before, now = alphas[step], alphas[step + 1]
        now[:, 0] = before[:, 0]
        now[:, 1:] = xp.logaddexp(before[:, 1:], before[:, :-1])
        now[:, 2:] = xp.logaddexp(now[:, 2:], before[:, :-2] + skips)
        now += emitted[step]
    ends = alphas[lengths, rows]
    total = xp.logaddexp(ends[rows, last[:, 0]], xp.where(last[:, 0] > 0, ends[rows, last[:, 0] - 1], never))
    if not keep:
        return -total, None

    # `beta` is the chance of finishing from each state. With it, `alphas` becomes that of passing through.
    final = xp.where((positions == last) | (positions == last - 1), zero, never)
    beta = final
    for step in range(steps, 0, -1):
        scope.check_cancelled()
        beta = xp.where((lengths == step)[:, None], final, beta)
        alphas[step] += beta
        after = beta + emitted[step - 1]
        beta[:, -1] = after[:, -1]
        beta[:, :-1] = xp.logaddexp(after[:, :-1], after[:, 1:])
        beta[:, :-2] = xp.logaddexp(beta[:, :-2], after[:, 2:] + skips)
    slope = xp.exp(logs).reshape(-1)
    places = xp.arange(steps * batch).reshape(steps, batch, 1) * classes + states
    xp.add_at(slope, (places.reshape(-1),), -xp.exp(alphas[1:] - total[:, None]).reshape(-1))
    return -total, xp.where(counts & (total != never)[:, None], slope.reshape(logs.shape), zero)


def _states(xp: Namespace, labels: Array, padding_mask: int, classes: int) -> tuple[Array, Array]:
    """The class of each state (N, 2L + 1), and each row's last state (N, 1)."""
    present = xp.cumsum(xp.astype(xp.equal(labels, padding_mask), dtypes.INT64), axis=1) == 0
    wrong = present & (xp.less(labels, 1) | xp.greater_equal(labels, classes))
    if xp.any(wrong):
        raise OutOfRange(
            f"label {int(labels[wrong][0])} is not one of the classes 1 to {classes - 1}, "
            f"nor the padding {padding_mask}; class 0 is the blank"
        )
    states = xp.zeros((labels.shape[0], 2 * labels.shape[1] + 1), dtypes.INT64)
    states[:, 1::2] = labels * present
    return states, 2 * xp.sum(present, axis=1, keepdims=True)


def _lengths(xp: Namespace, input_lengths: Array | None, steps: int, batch: int) -> Array:
    if input_lengths is None:
        return xp.full((batch,), steps, dtypes.INT64)
    wrong = xp.less(input_lengths, 0) | xp.greater(input_lengths, steps)
    if xp.any(wrong):
        raise InvalidArgument(f"input_lengths must be from 0 to {steps}, not {int(input_lengths[wrong][0])}")
    return xp.astype(input_lengths, dtypes.INT64)


@kernel(ops.CTC_LOSS_GRADIENT, scratch=1)
def ctc_loss_gradient(xp: Namespace, g: Array, slope: Array, logits: Array, *, result: Spec) -> Array:
    """`logits` is an operand only so that an outer tape sees that the result depends on it."""
    return xp.broadcast_to(g * slope, result.shape)


def _padded_targets(xp: Namespace, scope: Scope, logs: Array, targets: Array, counts: Array, blank: int) -> Array:
    """A checked row of labels for each sequence, as long as the longest and filled up with blanks."""
    (steps, batch, classes), room = logs.shape, targets.shape[-1]
    shortest, longest, total = xp.as_integers(xp.min(counts), xp.max(counts), xp.sum(counts))
    if shortest < 0 or longest > room or (targets.ndim == 1 and total != room):
        raise InvalidArgument(
            f"target_lengths must not be negative, and must fit targets of shape {tuple(targets.shape)}"
        )
    scope.reserve(8 * 8 * (steps + 2) * batch * (2 * longest + 3))
    present = xp.arange(longest) < counts[:, None]
    if targets.ndim == 1:
        targets = targets[((xp.cumsum(counts, axis=0) - counts)[:, None] + xp.arange(longest)) * present]
    labels = xp.where(present, targets[:, :longest], xp.full((), blank, dtypes.INT64))
    return checked_indices(xp, labels, classes, wrap=False)


@kernel(criteria.CTC, scratch=8)
def ctc(xp: Namespace, logs: Array, targets: Array, lengths: Array, counts: Array, *, blank: int, scope: Scope) -> Any:
    labels = _padded_targets(xp, scope, logs, targets, counts, blank)
    states = xp.full((len(labels), 2 * labels.shape[1] + 1), blank, dtypes.INT64)
    states[:, 1::2] = labels
    return _align(xp, scope, logs, states, 2 * counts[:, None], _lengths(xp, lengths, *logs.shape[:2]), keep=True)


@kernel(criteria.CTC, library="torch", scratch=8)
def fused_ctc(
    xp: Namespace, logs: Array, targets: Array, lengths: Array, counts: Array, *, blank: int, scope: Scope
) -> Any:
    labels = _padded_targets(xp, scope, logs, targets, counts, blank)
    return xp.fused_ctc(logs, labels, _lengths(xp, lengths, *logs.shape[:2]), counts, blank, True)
