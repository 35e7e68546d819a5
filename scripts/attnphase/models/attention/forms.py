"""From scores to attention matrices: the softmax, or a user's function.

Scores and matrices have the shape (L, L, ...). Samples come last, since NumPy is slow at reducing
a short final axis.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Protocol

import numpy as np

from attnphase.compiler import arrays
from attnphase.errors import InputError
from attnphase.model.arrays import Tensor

Pull = Callable[[Tensor], Tensor]  # the derivative of a loss in an output → that in the input
# Past this a score may overflow any function. A NaN is then a step too far, and no fault of theirs.
MODERATE = 50


class Form(Protocol):
    def linearise(self, scores: Tensor, causal: bool, xp: ModuleType) -> tuple[Tensor, Pull]:
        """The matrices, and the pull from them back to the scores."""


@dataclass(frozen=True)
class Softmax:
    """The paper's: S_lk ∝ exp(score_lk) in each row."""

    def linearise(self, scores: Tensor, causal: bool, xp: ModuleType) -> tuple[Tensor, Pull]:
        if causal:
            scores = xp.where(future(scores, xp), -np.inf, scores)
        weights = xp.exp(scores - xp.amax(scores, 1)[:, None])
        S = weights / weights.sum(1)[:, None]
        return S, lambda dS: S * (dS - (S * dS).sum(1)[:, None])


SOFTMAX = Softmax()


@dataclass(frozen=True)
class UserFunction:
    """A torch function from scores (n, L, L) to matrices (n, L, L), differentiated by autograd."""

    function: Callable[..., Tensor]
    name: str = field(default="given", compare=False)
    options: tuple[tuple[str, object], ...] = ()  # its keyword arguments
    _checked: set[int] = field(default_factory=set, compare=False, repr=False)  # values of L

    def linearise(self, scores: Tensor, causal: bool, xp: ModuleType) -> tuple[Tensor, Pull]:
        import torch

        from attnphase.model.running import backward

        if xp is arrays:
            return self._traced(scores, causal), lambda dS: None
        if xp is torch and scores.requires_grad:  # a torch module: its own autograd goes through
            return self._apply(scores, causal), lambda dS: None
        leaf = torch.as_tensor(scores).detach().requires_grad_()
        with torch.enable_grad():
            S = self._apply(leaf, causal)

        def pull(dS: Tensor) -> Tensor:
            try:
                (dE,) = backward(S, [leaf], torch.as_tensor(dS, dtype=S.dtype))
            except RuntimeError as error:
                raise self.fault(f"cannot be differentiated by autograd: {error}") from None
            self._check_finite(dE, leaf, "has a derivative that is NaN or infinite", dS)
            if not dE.any():
                self._check_gradient(len(leaf), causal)
            return dE if xp is torch else dE.numpy()

        return S.detach() if xp is torch else S.detach().numpy(), pull

    def _traced(self, scores: Tensor, causal: bool) -> Tensor:
        import torch

        from attnphase.compiler.tracing import trace

        example = torch.eye(len(scores), dtype=torch.float64).expand(*scores.shape[:1:-1], -1, -1)
        return trace(
            lambda x: self._masked(x, causal)[2],
            [example.permute(*range(scores.ndim)[::-1])],
            [scores],
        )

    def _masked(self, scores: Tensor, causal: bool) -> tuple[Tensor, Tensor, Tensor]:
        """What the function is given, what it returns, and the matrices."""
        import torch

        L, hidden = len(scores), future(scores, torch)
        masked = scores.masked_fill(hidden, -np.inf) if causal else scores
        given = masked.reshape(L, L, -1).permute(2, 0, 1)
        returned = self.call(given)
        S = returned.permute(1, 2, 0).contiguous().reshape(scores.shape)
        return given, returned, S.masked_fill(hidden, 0.0) if causal else S

    def _apply(self, scores: Tensor, causal: bool) -> Tensor:
        L, (given, returned, S) = len(scores), self._masked(scores, causal)
        hint = ". Under `causal` it must bear scores of −∞" if causal else ""
        self._check_finite(S, scores, f"returned NaN or infinity{hint}")
        if L not in self._checked and len(given) > 2 and scores.any():
            self._check_separate(given, returned)
            self._checked.add(L)
        return S

    def call(self, given: Tensor) -> Tensor:
        import torch

        from attnphase.model.running import own_copy, raised, running

        scores = own_copy(given)
        wanted = tuple(scores.shape)
        try:
            with running(scores):
                S = self.function(scores, **dict(self.options))
        except Exception as error:
            raise self.fault(raised(error)) from error
        if not isinstance(S, torch.Tensor) or S.shape != wanted:
            got = f"the shape {tuple(S.shape)}" if torch.is_tensor(S) else type(S).__name__
            raise self.fault(f"must return a tensor shaped like its scores, {wanted}, not {got}")
        return S[: len(given)].to(given)

    def _check_separate(self, given: Tensor, returned: Tensor) -> None:
        """Two sentences alone must get the matrices that they got among the others."""
        if not self.call(given[-2:]).allclose(returned[-2:], 1e-3, 1e-5, equal_nan=True):
            raise self.fault(
                "is random, or mixes sentences. Its scores have the shape (n, L, L): "
                "reduce over the last two axes only"
            )

    def _check_gradient(self, L: int, causal: bool) -> None:
        """A derivative may vanish at some scores, but nothing is learnt if it does at all."""
        import torch

        from attnphase.model.running import backward

        scores, dS = np.random.default_rng(0).standard_normal((2, L, L, 256))
        leaf = torch.tensor(scores * np.geomspace(0.01, 3, 256), requires_grad=True)
        with torch.enable_grad():
            (dE,) = backward(self._apply(leaf, causal), [leaf], torch.tensor(dS))
        if not dE.any():
            raise self.fault(
                "has no gradient: its derivative is zero at all scores, so a student cannot learn "
                "through it. Make a step such as round, sign or argmax smooth"
            )

    def _check_finite(self, result: Tensor, scores: Tensor, fault: str, cause: Tensor = 0) -> None:
        import torch

        if result.detach().sum().isfinite():
            return
        tame = (scores.abs() < MODERATE) & torch.as_tensor(cause).isfinite()
        if (~result.isfinite().all(1).all(0) & tame.all(1).all(0)).any():
            raise self.fault(fault)

    def fault(self, what: str) -> InputError:
        return InputError(f"the attention function {self.name} {what}")


def future(scores: Tensor, xp: ModuleType) -> Tensor:
    """True above the diagonal, where a token would see a later one."""
    index = xp.arange(len(scores), device=scores.device)
    return (index[:, None] < index).reshape(*scores.shape[:2], *[1] * (scores.ndim - 2))
