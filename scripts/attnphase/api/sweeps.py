"""A table without Snakemake, from the workflow's own jobs."""

import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attnphase.catalog.keys import HISTOGRAM
from attnphase.catalog.kinds import KINDS
from attnphase.catalog.tables import TABLES
from attnphase.catalog.values import suggestion, whole
from attnphase.cells import contents
from attnphase.cells.paths import Grid
from attnphase.config.schema import Config, canonical, validate
from attnphase.errors import InputError
from attnphase.files import read_table
from attnphase.inputs import vocabularies
from attnphase.study import limits, outputs
from attnphase.study.cell_rule import CellRule
from attnphase.study.plans import table_plan

if TYPE_CHECKING:
    import pandas as pd

BATCH = ["omega", "init", "solution"]  # those that share their arithmetic


def sweep(
    table: str,
    cores: int = 1,
    progress: bool = True,
    results: str | Path | None = None,
    **settings: Any,
) -> "pd.DataFrame":
    """A table, such as "theory" or "thresholds", for settings as the config takes them.

    It computes the cells that the table needs, on `cores` processes, with a progress bar. Give a
    project's `results` folder to keep them there, and to reuse those that it has.
    """
    from joblib import Parallel, delayed, parallel_config
    from tqdm import tqdm

    from attnphase.jobs.cells import CURRENT_CARD, compute

    name = _table(table)
    config = _config(name, settings)
    try:
        cores = whole(1, 4096).parse(cores)
    except ValueError as error:
        raise InputError(f"cores = {cores!r}: {error}") from None
    files = dict(text.split("=", 1) for text in contents.arguments(config))
    jobs = [
        (kind, job) for kind in table_plan(config, name)["grids"] for job in _jobs(config, kind)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(results or scratch, "cells").absolute()
        how = "cpu" if config["device"] == "cpu" else CURRENT_CARD, limits.memory_bytes(config)
        calls = (delayed(compute)(kind, root, job, files, *how) for kind, job in jobs)
        with parallel_config("loky", inner_max_num_threads=config["threads"]):
            done = Parallel(cores, return_as="generator_unordered")(calls)
            for _ in tqdm(done, name, len(jobs), unit="job", disable=not progress):
                pass
        _build(config, name, root, Path(scratch))
        return read_table(Path(scratch, name))


def _table(table: str) -> str:
    known = {Path(name).stem: name for name in TABLES if not name.endswith(".tex")}
    stem = str(table).strip().lower().removesuffix(".csv").removesuffix(".json")
    if stem not in known:
        raise InputError(f"table = {table!r}: {suggestion(stem, known)}use {', '.join(known)}.")
    return known[stem]


def _config(name: str, settings: dict[str, Any]) -> Config:
    from attnphase.jobs import fetch

    implied = {"experiment": HISTOGRAM} if name.startswith(HISTOGRAM) else {}
    config = outputs.as_targets(validate({"batch": BATCH} | implied | canonical(settings.items())))
    if name not in outputs.tables(config):
        raise InputError(f"these settings give no {name}; docs/outputs.md says what it needs.")
    limits.check_size(config)
    limits.check_torch(config)
    for model in filter(vocabularies.is_model, config["vocabulary"]):
        if not vocabularies.locate(model).exists():
            fetch.main(model, str(vocabularies.locate(model)))
    config = limits.with_tables(config)
    samples = any("seed" in KINDS[kind].axes for kind in table_plan(config, name)["grids"])
    limits.check_data(config if samples else config.replaced(seeds=()))
    return config


def _jobs(config: Config, kind: str) -> Iterator[Grid]:
    rule = CellRule(config, kind)
    for part in rule.parts:
        for texts in product(*(part[axis] for axis in rule.wildcards)):
            yield {**part, **{a: [text] for a, text in zip(rule.wildcards, texts, strict=True)}}


def _build(config: Config, name: str, root: Path, folder: Path) -> None:
    from attnphase.tables.build import build

    for parent in TABLES[name].tables:
        _build(config, parent, root, folder)
    build(name, table_plan(config, name), root, folder)
