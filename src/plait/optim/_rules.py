"""The optimisers' rules, for a weight w with gradient g."""

from __future__ import annotations

import math

from plait._arrays import Array
from plait.optim._groups import Group, Parameters, check_not_negative
from plait.optim._optimizer import Optimizer, Rule, Update


class SGD(Optimizer):
    """w -= lr g. With momentum, v = momentum v + g and w -= lr v; Nesterov's form uses g + momentum v for v."""

    _moment_names = ("momentum_buffer",)
    _always_has_moments = False

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0.0,
        *,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        l1: float = 0.0,
        max_grad_norm: float | None = None,
    ) -> None:
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs a momentum above zero")
        super().__init__(
            params, max_grad_norm, lr=lr, momentum=momentum, nesterov=nesterov, weight_decay=weight_decay, l1=l1
        )

    def _update(self, group: Group, step: int, sparse: bool) -> Update:
        rule = Rule.SGD if not group["momentum"] else Rule.NESTEROV if group["nesterov"] else Rule.MOMENTUM
        return Update(rule, group["lr"], group["weight_decay"], beta1=group["momentum"])


class Adagrad(Optimizer):
    """s += g g and w -= lr g / (sqrt(s) + eps): rare features take larger steps."""

    _moment_names = ("sum",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        *,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        weight_decay: float = 0.0,
        l1: float = 0.0,
        max_grad_norm: float | None = None,
    ) -> None:
        check_not_negative(initial_accumulator_value=initial_accumulator_value)
        self._initial_sum = initial_accumulator_value
        super().__init__(params, max_grad_norm, lr=lr, eps=eps, weight_decay=weight_decay, l1=l1)

    def _new_moment(self, shape: tuple[int, ...]) -> Array:
        squares = super()._new_moment(shape)
        if self._initial_sum:
            squares.fill(self._initial_sum)
        return squares

    def _update(self, group: Group, step: int, sparse: bool) -> Update:
        return Update(Rule.ADAGRAD, group["lr"], group["weight_decay"], epsilon=group["eps"])


class Adam(Optimizer):
    """w -= lr m / (sqrt(v) + eps), where m and v are running means of g and g g, corrected for starting at zero."""

    _moment_names = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        l1: float = 0.0,
        max_grad_norm: float | None = None,
    ) -> None:
        super().__init__(params, max_grad_norm, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, l1=l1)

    def _update(self, group: Group, step: int, sparse: bool) -> Update:
        beta1, beta2 = group["betas"]
        first, second = 1 - beta1**step, math.sqrt(1 - beta2**step)
        epsilon = group["eps"] if sparse else group["eps"] * second  # as PyTorch's SparseAdam and Adam differ
        return Update(Rule.ADAM, group["lr"] * second / first, group["weight_decay"], 1, beta1, beta2, epsilon)


class AdamW(Adam):
    """Adam, with the decay kept out of the moments: each step first multiplies w by 1 - lr weight_decay."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        *,
        l1: float = 0.0,
        max_grad_norm: float | None = None,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, l1=l1, max_grad_norm=max_grad_norm)

    def _update(self, group: Group, step: int, sparse: bool) -> Update:
        rule, rate, _, _, *rest = super()._update(group, step, sparse)
        return Update(rule, rate, 0, 1 - group["lr"] * group["weight_decay"], *rest)
