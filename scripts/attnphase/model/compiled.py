"""A model's loss, traced from its torch code and compiled."""

import numpy as np
import torch

from attnphase.compiler.loss import Loss, compiled
from attnphase.compiler.terms import Scalar, Untraceable
from attnphase.compiler.tracing import trace
from attnphase.errors import InputError
from attnphase.model import calls
from attnphase.model.arrays import Array, sentences_at_once
from attnphase.model.base import Model
from attnphase.model.memory import remembered
from attnphase.model.scale import scale

SENTENCES = 256  # on which it is compared with torch


@remembered(16)
def examples(model: Model) -> tuple[Array, Array]:
    """Labels, and fields of a tenth to three times the typical size. The sentences come last."""
    u, y = calls.sentences(model, SENTENCES, 0)
    z = np.random.default_rng(0).standard_normal((u.shape[1], len(model.columns), SENTENCES))
    return lanes(y.numpy()), z * scale(model).field * np.geomspace(0.1, 3, SENTENCES)


def lanes(y: Array) -> Array:
    """Labels as a compiled loss takes them."""
    return np.ascontiguousarray(np.moveaxis(y, 0, -1), float)


def losses(model: Model, y: Array, z: Array) -> Array:
    """Of each sentence, from labels and fields (n, L, R) that have the sentences first."""
    return loss_of(model)(lanes(y), z.transpose(1, 2, 0))[0]


@remembered(16)
def loss_of(model: Model) -> Loss:
    y, z = examples(model)
    labels = calls.sentences(model, calls.FEWEST, 0)[1]

    def definition(y_terms: Array, z_terms: Array) -> Scalar:
        own = [labels, torch.from_numpy(z[..., -len(labels) :]).permute(2, 0, 1)]
        try:
            return trace(
                lambda y, z: calls.each(model, "loss", y, z.permute(1, 2, 0)),
                own,
                [y_terms, z_terms],
            )[0]
        except InputError as error:  # it has just run without the tracer
            raise Untraceable(error) from error

    def eager(y: Array, z: Array) -> tuple[Array, Array]:
        step, values, slopes = sentences_at_once(len(z)), [], []
        for part in (slice(first, first + step) for first in range(0, z.shape[-1], step)):
            own = torch.from_numpy(y[..., part]).movedim(-1, 0).to(labels.dtype)
            value, slope = calls.with_gradient(model, own, torch.from_numpy(z[..., part]))
            values.append(value.numpy())
            slopes.append(slope.numpy())
        return np.concatenate(values), np.concatenate(slopes, -1)

    return compiled(definition, eager, y, z, f"The loss of {type(model).__name__}")
