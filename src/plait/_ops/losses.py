"""Losses. `reduction` is "sum" (so that examples add up), "mean" or "none"."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypeAlias

from plait._engine.blocks import block
from plait._engine.ir.sizes import larger
from plait._engine.ir.views import Kind, View, fresh
from plait._engine.tracing.primitives import apply, check_ids, count_up, fill, reshape, take, total, view_of
from plait._ops.common import Operand, result
from plait._ops.elementwise import where
from plait._ops.indexing import ids_of, take_rows
from plait._ops.reductions import average, log_softmax, logsumexp, shift_and_log_sum
from plait._ops.scanning import scan
from plait._ops.shapes import concat, full, joined, stack

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor

Reduction: TypeAlias = Literal["sum", "mean", "none"]


def _reduced(losses: View, reduction: Reduction) -> Tensor:
    if reduction == "batchmean":  # type: ignore[comparison-overlap]
        raise ValueError('there is no reduction "batchmean": take the "sum", and divide it by the number of rows')
    if reduction not in ("sum", "mean", "none"):
        raise ValueError(f'reduction must be "sum", "mean" or "none", not {reduction!r}')
    if reduction == "none" or not losses.rank:
        return result(losses)
    axes = list(range(losses.rank))
    return result((total if reduction == "sum" else average)(axes, losses).without(axes))


def score_of_label(scores: View, labels: View) -> View:
    """Each row's score for its label, with the last axis kept."""
    if not scores.rank or labels.shape != scores.shape[:-1]:
        raise ValueError(f"scores of shape {scores.shape} need labels of shape {scores.shape[:-1]}, not {labels.shape}")
    check_ids(labels, 0, scores.shape[-1], "label", f"{scores.shape[-1]} classes")
    return take(scores, scores.rank - 1, labels).append(1)


def _pair(values: Operand, targets: Operand) -> tuple[View, View]:
    """Losses do not broadcast, for [n, 1] against [n] would silently give n x n of them; but a number goes with all."""
    a, b = view_of(values), view_of(targets)
    if b.rank and a.shape != b.shape:
        raise ValueError(f"values of shape {a.shape} need targets of the same shape, not {b.shape}")
    return a, b


@block
def cross_entropy(
    logits: Operand, labels: Operand, *, reduction: Reduction = "sum", label_smoothing: float = 0.0
) -> Tensor:
    """-log softmax(logits)[label], with classes on the last axis.

    `labels` holds an integer for each row or, with the shape of `logits`, a distribution. Smoothing moves that share
    of each label's weight evenly onto all the classes.
    """
    scores, targets, smoothing = view_of(logits), ids_of(labels), label_smoothing
    if not 0 <= smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {smoothing}")
    last = [scores.rank - 1]
    if targets.kind == Kind.REAL and scores.rank and targets.shape == scores.shape:
        surprisals = apply("negative", log_softmax(logits))
        losses = total(last, targets, apply("where", targets, surprisals, 0), function="multiply")
        uniform = average(last, surprisals)
    else:
        chosen = score_of_label(scores, targets)
        shift, log_sum = shift_and_log_sum(last, scores)
        losses = apply("add", apply("subtract", shift, chosen), log_sum)
        uniform = apply("add", apply("subtract", shift, average(last, scores)), log_sum)
    if smoothing:
        losses = apply("add", apply("multiply", losses, 1 - smoothing), apply("multiply", uniform, smoothing))
    return _reduced(losses.without(last), reduction)


@block
def binary_cross_entropy_with_logits(logits: Operand, targets: Operand, *, reduction: Reduction = "sum") -> Tensor:
    """-(t log sigmoid(x) + (1 - t) log sigmoid(-x)), for targets t from 0 to 1."""
    x, t = _pair(logits, targets)
    if_yes, if_no = apply("softplus", apply("negative", x)), apply("softplus", x)
    losses = apply("add", apply("multiply", t, if_yes), apply("multiply", apply("subtract", 1, t), if_no))
    return _reduced(losses, reduction)


@block
def squared_error(predictions: Operand, targets: Operand, *, reduction: Reduction = "sum") -> Tensor:
    """(prediction - target) ** 2."""
    errors = apply("subtract", *_pair(predictions, targets))
    return _reduced(apply("multiply", errors, errors), reduction)


@block
def kl_div(input: Operand, target: Operand, *, reduction: Reduction = "sum", log_target: bool = False) -> Tensor:
    """target (log(target) - input), whose sum is the Kullback-Leibler divergence KL(target || exp(input)).

    As in PyTorch, `input` holds log probabilities, and `target` probabilities unless `log_target`. Where the target
    is zero so is the loss, whatever the input.
    """
    log_q, p = _pair(input, target)
    p, log_p = (apply("exp", p), p) if log_target else (p, apply("log", apply("where", p, p, 1)))
    log_ratios = apply("where", p, apply("subtract", log_p, log_q), 0)
    return _reduced(apply("multiply", p, log_ratios), reduction)


@block
def hinge_loss(scores: Operand, labels: Operand, *, margin: float = 1.0, reduction: Reduction = "sum") -> Tensor:
    """The loss of a support vector machine.

    With a label y for each score, it is max(0, margin - y score), where y is 1, or -1 (for which 0 will do). With an
    integer label for each row of scores, it is the sum over the other classes of max(0, margin + theirs - the label's).
    """
    view, targets = view_of(scores), ids_of(labels)
    if targets.rank == view.rank:
        view, targets = _pair(scores, labels)
        signed = apply("where", apply("less", 0, targets), view, apply("negative", view))
        return _reduced(apply("relu", apply("subtract", margin, signed)), reduction)
    violations = apply("relu", apply("add", apply("subtract", view, score_of_label(view, targets)), margin))
    others = apply("not_equal", count_up(view.shape[-1]), targets.append(1))
    last = [view.rank - 1]
    return _reduced(total(last, apply("where", others, violations, 0)).without(last), reduction)


@block
def ctc_loss(logits: Operand, labels: Operand, *, blank: int = 0, reduction: Reduction = "sum") -> Tensor:
    """Connectionist temporal classification: -log of the probability of all the paths that spell `labels`.

    `logits` is `[frames, classes]`; log probabilities will do as well. With too few frames the loss is infinite, and
    its gradient zero. As in PyTorch, "mean" divides by the number of labels.
    """
    scores, ids = view_of(logits), ids_of(labels)
    if scores.rank != 2 or ids.rank != 1:
        raise ValueError(f"expected [frames, classes] and a list of labels, but found {scores.shape} and {ids.shape}")
    count, classes = ids.shape[0], scores.shape[1]
    for view, what in (ids, "label"), (view_of(blank), "blank"):
        check_ids(view, 0, classes, what, f"{classes} classes")
    # The states are the labels, with a blank before, between and after them.
    blanks = view_of(blank).broadcast((count + 1,))
    pairs = joined([blanks.narrow(0, 0, count).append(1), ids.append(1)], 1)
    states = joined([reshape(pairs, (2 * count,)), blanks.narrow(0, 0, 1)], 0)
    two_back = joined([blanks.narrow(0, 0, 1), blanks.narrow(0, 0, 1), states], 0).narrow(0, 0, 2 * count + 1)
    may_skip = result(apply("not_equal", states, two_back))
    never = -float("inf")

    def advance(alpha: Tensor, emissions: Tensor) -> tuple[Tensor, None]:
        shifted = view_of(concat([full((2,), "-inf"), alpha]))
        advance, skip = (result(shifted.narrow(0, start, 2 * count + 1)) for start in (1, 0))
        return logsumexp(stack([alpha, advance, where(may_skip, skip, never)]), 0) + emissions, None

    start = result(joined([fill(fresh((1,)), 0), fill(fresh((2 * count,)), never)], 0))
    alpha, _ = scan(advance, start, result(take_rows(view_of(log_softmax(logits)), 1, states)))
    loss = view_of(-logsumexp(alpha[-2:]))
    return _reduced(apply("divide", loss, larger(count, 1)) if reduction == "mean" else loss, reduction)
