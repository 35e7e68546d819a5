"""An embedding table, given as a .npy file or as the name of a Hugging Face model."""

from functools import partial
from hashlib import sha256
from pathlib import Path

import numpy as np

from attnphase.errors import InputError
from attnphase.files import atomic, located
from attnphase.model.arrays import Array
from attnphase.models.attention.vocabulary import Vocabulary
from attnphase.progress import telling
from attnphase.study.inputs import hub
from attnphase.study.inputs.reading import Identity, Reading

BUILT_IN = "none"
FETCHED = Path("results", "vocabularies")
MAX_WIDTH = 16_384  # each seed draws a rotation of this size
_last: dict[str, Vocabulary] = {}


def is_model(text: str) -> bool:
    return text != BUILT_IN and not text.lower().endswith(".npy")


def locate(text: str) -> Path:
    """The table's file. That of a model exists once the workflow has fetched it."""
    if is_model(text):
        return (FETCHED / f"{text}.npy").absolute()
    return located(text, f"the vocabulary {text}")


def fetch(model: str, path: str | Path) -> None:
    """Save a model's table where compute nodes, which may be offline, can read it."""
    with telling("vocabulary"):
        table = _checked(hub.embeddings(model), model)
    with atomic(Path(path)) as temporary, temporary.open("wb") as file:
        np.save(file, table)


def read(text: str) -> Reading:
    """A model that the workflow has not fetched here comes from the hub's own cache."""
    path = locate(text)
    table = _checked(_mapped(path), path) if path.exists() else _checked(hub.embeddings(text), text)
    digest = sha256(repr(table.shape).encode())
    digest.update(table.data)
    spelling = f"{len(table)}x{table.shape[1]}-{digest.hexdigest()[:12]}"
    return Reading(Identity(str(path), spelling, table.shape[1]), partial(_built, spelling, table))


def load(text: str) -> Vocabulary | None:
    return None if text == BUILT_IN else read(text).value()


def _built(spelling: str, table: Array) -> Vocabulary:
    """The last one is kept, since its spectrum takes seconds."""
    if spelling not in _last:
        _last.clear()
        _last[spelling] = Vocabulary(table)
    return _last[spelling]


def _mapped(path: Path) -> Array:
    try:
        return np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"the vocabulary {path} is not an array saved by np.save: {error}"
        ) from None


def _checked(table: Array, name: object) -> Array:
    """A copy in single precision: a map of the file would follow an edit."""
    if table.ndim != 2 or min(table.shape) < 2 or table.shape[1] > MAX_WIDTH:
        raise InputError(
            f"the vocabulary {name} has the shape {table.shape}. Give a table with a row for each "
            f"of two or more words, and 2 to {MAX_WIDTH:,} columns."
        )
    if table.dtype.kind not in "fiub":
        raise InputError(f"the vocabulary {name} holds {table.dtype}. Give real numbers.")
    table = np.array(table, np.float32, order="C")
    if not np.isfinite(table).all():
        raise InputError(f"the vocabulary {name} holds NaN or infinity.")
    if (table == table[0]).all():
        raise InputError(f"the rows of the vocabulary {name} are all the same.")
    return table
