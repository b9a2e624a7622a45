"""The optimisers' rules, for a weight w with gradient g."""

from __future__ import annotations

import math
from collections.abc import Iterable

from plait._ops.tensor import Parameter
from plait.optim._optimizer import Optimizer, Rule, Update, check_not_negative


class SGD(Optimizer):
    """w -= lr g. With momentum, v = momentum v + g and w -= lr v; Nesterov's form uses g + momentum v for v."""

    def __init__(
        self,
        params: Iterable[Parameter],
        lr: float = 1e-3,
        momentum: float = 0.0,
        *,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        l1: float = 0.0,
        max_grad_norm: float | None = None,
    ) -> None:
        check_not_negative(momentum=momentum)
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs a momentum above zero")
        self._momentum = momentum
        self._rule = Rule.NESTEROV if nesterov else Rule.MOMENTUM if momentum else Rule.SGD
        self._moment_names = ("momentum_buffer",) if momentum else ()
        super().__init__(params, lr, weight_decay, l1, max_grad_norm)

    def _update(self, step: int, row_sparse: bool) -> Update:
        return Update(self._rule, self.lr, self.weight_decay, beta1=self._momentum)


class Adagrad(Optimizer):
    """s += g g and w -= lr g / (sqrt(s) + eps): rare features take larger steps."""

    _moment_names = ("sum",)

    def __init__(
        self,
        params: Iterable[Parameter],
        lr: float = 1e-2,
        *,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        weight_decay: float = 0.0,
        l1: float = 0.0,
        max_grad_norm: float | None = None,
    ) -> None:
        check_not_negative(initial_accumulator_value=initial_accumulator_value, eps=eps)
        super().__init__(params, lr, weight_decay, l1, max_grad_norm)
        self._eps = eps
        if initial_accumulator_value:
            for (squares,) in self._moments:
                squares.fill(initial_accumulator_value)

    def _update(self, step: int, row_sparse: bool) -> Update:
        return Update(Rule.ADAGRAD, self.lr, self.weight_decay, epsilon=self._eps)


class Adam(Optimizer):
    """w -= lr m / (sqrt(v) + eps), where m and v are running means of g and g g, corrected for starting at zero."""

    _moment_names = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Iterable[Parameter],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        l1: float = 0.0,
        max_grad_norm: float | None = None,
    ) -> None:
        check_not_negative(eps=eps)
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers from 0 up to, but not including, 1, not {betas}")
        super().__init__(params, lr, weight_decay, l1, max_grad_norm)
        self._betas, self._eps = betas, eps

    def _update(self, step: int, row_sparse: bool) -> Update:
        beta1, beta2 = self._betas
        first, second = 1 - beta1**step, math.sqrt(1 - beta2**step)
        epsilon = self._eps if row_sparse else self._eps * second  # as PyTorch's SparseAdam and Adam differ
        return Update(Rule.ADAM, self.lr * second / first, self.weight_decay, 1, beta1, beta2, epsilon)


class AdamW(Adam):
    """Adam, with the decay kept out of the moments: each step first multiplies w by 1 - lr weight_decay."""

    def __init__(
        self,
        params: Iterable[Parameter],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        *,
        l1: float = 0.0,
        max_grad_norm: float | None = None,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, l1=l1, max_grad_norm=max_grad_norm)

    def _update(self, step: int, row_sparse: bool) -> Update:
        rule, rate, _, _, *rest = super()._update(step, row_sparse)
        return Update(rule, rate, 0, 1 - self.lr * self.weight_decay, *rest)
