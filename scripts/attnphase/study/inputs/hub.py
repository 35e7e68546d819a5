"""The input embeddings of a model on Hugging Face, named as `model[@revision][:tensor]`."""

import json
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from attnphase import progress
from attnphase.errors import InputError
from attnphase.model.arrays import Array

NAME = re.compile(
    r"(?P<model>(\w[\w.-]*/)?\w[\w.-]*)(@(?P<revision>(\w[\w.-]*/)*\w[\w.-]*))?(:(?P<tensor>[\w.]+))?",
    re.ASCII,
)
# What the common architectures call them. A later group counts only without an earlier one.
TABLES = (
    {"shared"},
    {"wte", "word_embeddings", "word_embedding", "embed_tokens", "embed_in"}
    | {"tok_embeddings", "token_embedding"},
    {"embeddings", "embedding"},
)
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
FLOATS = ("F64", "F32", "F16", "BF16")
SAVE_IT = "save the table with np.save, and give the .npy file"


def embeddings(text: str) -> Array:
    """The hub's library keeps the download, and says what went wrong with one."""
    progress.doing(f"fetching {text} from Hugging Face")
    try:
        return _table(text)
    except InputError:
        raise
    except ModuleNotFoundError as error:
        raise InputError(
            f"the vocabulary {text} is a Hugging Face model, and {error.name} is not installed. "
            'In a checkout run `make setup`, elsewhere `pip install ".[hub]"` in a clone.'
        ) from None
    except Exception as error:  # the hub, its transport and safetensors share no class of error
        cause = error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        mend = "You are rate-limited: try again later" if status == 429 else "Mend that"
        raise InputError(
            f"the vocabulary {text} cannot be fetched from Hugging Face. "
            f"{type(cause).__name__}: {cause}\n{mend}, or {SAVE_IT}."
        ) from error


def _table(text: str) -> Array:
    import ml_dtypes  # noqa: F401  (it teaches NumPy bfloat16)
    from huggingface_hub import errors, hf_hub_download
    from safetensors import safe_open

    name = NAME.fullmatch(text)
    assert name is not None  # a config that says otherwise is refused

    def download(file: str) -> Path:
        return Path(hf_hub_download(name["model"], file, revision=name["revision"]))

    try:
        file, shards = download(WEIGHTS), {}
    except errors.EntryNotFoundError:
        shards = json.loads(download(INDEX).read_bytes())["weight_map"]
        file = download(shards[_chosen(shards, name["tensor"], text)])
    with safe_open(file, "numpy") as tensors:
        names = shards or tensors.keys()
        tensor = _chosen(names, name["tensor"], text)
        kind, stem = tensors.get_slice(tensor).get_dtype(), tensor.removesuffix("weight")
        scales = [x for x in names if x.startswith(stem) and x not in (tensor, f"{stem}bias")]
        if kind not in FLOATS or (scales and stem != tensor):
            raise InputError(
                f"the vocabulary {text} is quantised: {', '.join([f'{tensor} is {kind}', *scales])}"
                f". Name a model in full precision, or {SAVE_IT}."
            )
        return np.asarray(tensors.get_tensor(tensor), np.float32)


def _chosen(tensors: Collection[str], asked: str | None, text: str) -> str:
    if asked in tensors:
        return str(asked)
    weights = {x: x.split(".")[-2] for x in sorted(tensors) if x.endswith(".weight")}
    groups = ([x for x, layer in weights.items() if layer in group] for group in TABLES)
    found = next(filter(None, groups), [])
    if len(found) == 1 and not asked:
        return found[0]
    fault = "has several tables" if found else "has no input embeddings under a known name"
    likely = found or [x for x in sorted(tensors) if "emb" in x.lower()] or sorted(tensors)
    raise InputError(
        f"the vocabulary {text} {f'has no tensor {asked}' if asked else fault}. Name one as "
        f"{text.partition(':')[0]}:TENSOR, such as {' or '.join(likely[:6])}; or {SAVE_IT}."
    )
