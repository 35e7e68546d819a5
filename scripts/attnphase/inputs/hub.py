"""The input embeddings of a model on Hugging Face."""

import json
from pathlib import Path

import numpy as np

from attnphase.errors import InputError
from attnphase.model.arrays import Array

# What the common architectures call them.
NAMES = ("wte", "word_embeddings", "embed_tokens", "shared", "embed_in", "tok_embeddings")
WEIGHTS = "model.safetensors"


def embeddings(model: str) -> Array:
    try:
        import huggingface_hub  # noqa: F401
        import ml_dtypes  # noqa: F401  (it teaches NumPy bfloat16)
        from safetensors import safe_open
    except ModuleNotFoundError as error:
        raise InputError(
            f"the vocabulary {model} is a Hugging Face model, and {error.name} is not installed. "
            'In a checkout run `make setup`, elsewhere `pip install "attnphase[hub]"`.'
        ) from None
    file = _download(model, WEIGHTS)
    if file is None and (index := _download(model, f"{WEIGHTS}.index.json")):
        shards = json.loads(index.read_bytes())["weight_map"]
        file = _download(model, shards[_table_among(list(shards), model)])
    if file is None:
        raise InputError(
            f"the vocabulary {model} cannot be fetched: Hugging Face has no {WEIGHTS} under that "
            "name. Check it, or save the table with np.save and give the .npy file."
        )
    with safe_open(file, "numpy") as tensors:
        return np.asarray(tensors.get_tensor(_table_among(tensors.keys(), model)), np.float32)


def _download(model: str, name: str) -> Path | None:
    """None if the model has no such file."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(model, name))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.HfHubHTTPError as error:
        cause = f"it is unknown, private or gated (HTTP {error.response.status_code})"
    except OSError:
        cause = "there is no network, or the hub refused it"
    raise InputError(
        f"the vocabulary {model} cannot be fetched from Hugging Face: {cause}. Check the name, "
        "and run once on a machine that is online; or give a table as a .npy file."
    )


def _table_among(tensors: list[str], model: str) -> str:
    for name in NAMES:
        for tensor in tensors:
            if tensor.split(".")[-2:] == [name, "weight"]:
                return tensor
    raise InputError(
        f"the vocabulary {model} has no input embeddings under a known name ({', '.join(NAMES)}). "
        "Save the table with np.save, and give the .npy file."
    )
