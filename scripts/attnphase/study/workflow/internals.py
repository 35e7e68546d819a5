"""Using the parts of Snakemake that it does not document, and that a later version may drop."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version


@contextmanager
def if_still_there(consequence: str) -> Iterator[None]:
    """Go on if such a part is gone, with a warning that ends in the `consequence` for the user."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        from snakemake.logging import logger

        logger.warning(
            f"attnphase: Snakemake {version('snakemake')} lacks a part that attnphase uses "
            f"({error}), so {consequence}."
        )
