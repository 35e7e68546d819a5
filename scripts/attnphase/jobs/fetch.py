"""Save a model's input embeddings where compute nodes, which may be offline, can read them."""

from pathlib import Path

import numpy as np

from attnphase.files import atomic
from attnphase.inputs.hub import embeddings


def main(model: str, output: str) -> None:
    table = embeddings(model)
    with atomic(Path(output)) as temporary, temporary.open("wb") as file:
        np.save(file, table)
