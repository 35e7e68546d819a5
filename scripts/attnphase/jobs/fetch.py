"""Fetch a Hugging Face model's input embeddings."""

from pathlib import Path

from attnphase.catalog import costs
from attnphase.inputs import vocabularies
from attnphase.waiting import telling


def main(model: str, output: str) -> None:
    with telling("vocabulary", costs.GATHERING["vocabulary"]):
        vocabularies.fetch(model, Path(output))
