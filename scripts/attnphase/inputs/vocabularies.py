"""An embedding table, given as a .npy file or as the name of a Hugging Face model."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from attnphase.errors import InputError
from attnphase.files import located
from attnphase.model.arrays import Array
from attnphase.model.vocabulary import Vocabulary

BUILT_IN = "none"
FETCHED = Path("results", "vocabularies")
MAX_WIDTH = 16_384  # each seed draws a rotation of this size


def is_model(text: str) -> bool:
    return text != BUILT_IN and not text.lower().endswith(".npy")


def locate(text: str) -> Path:
    """The table's file. That of a model exists once the workflow has fetched it."""
    if is_model(text):
        return (FETCHED / f"{text}.npy").absolute()
    return located(text, f"the vocabulary {text}")


def read(path: Path) -> Array:
    """The table in single precision, after checking that it is one."""
    try:
        table: Array = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"the vocabulary {path} is not an array saved by np.save: {error}"
        ) from None
    if table.ndim != 2 or min(table.shape) < 2 or table.shape[1] > MAX_WIDTH:
        raise InputError(
            f"the vocabulary {path} has the shape {table.shape}. Give a table with a row for each "
            f"of two or more words, and 2 to {MAX_WIDTH:,} columns."
        )
    if table.dtype.kind not in "fiub":
        raise InputError(f"the vocabulary {path} holds {table.dtype}. Give real numbers.")
    table = np.ascontiguousarray(table, np.float32)
    if not np.isfinite(table).all():
        raise InputError(f"the vocabulary {path} holds NaN or infinity.")
    if (table == table[0]).all():
        raise InputError(f"the rows of the vocabulary {path} are all the same.")
    return table


def width(path: Path) -> int:
    return int(read(path).shape[1])


def load(text: str) -> Vocabulary | None:
    """For the API a model comes straight from the hub's own cache. Jobs are handed a file."""
    if text == BUILT_IN:
        return None
    if is_model(text):
        return _load(text, 0)
    return _load(str(locate(text)), locate(text).stat().st_mtime_ns)


@lru_cache(maxsize=2)
def _load(text: str, modified: int) -> Vocabulary:
    if not is_model(text):
        return Vocabulary(read(Path(text)))
    from attnphase.inputs.hub import embeddings

    return Vocabulary(embeddings(text))
