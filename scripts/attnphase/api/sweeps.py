"""A table without Snakemake, from the workflow's own jobs."""

import os
import tempfile
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attnphase.catalog.experiments import EXPERIMENTS
from attnphase.catalog.kinds import KINDS
from attnphase.catalog.tables import TABLES, table_for
from attnphase.catalog.values import suggestion, whole
from attnphase.cells import paths
from attnphase.cells.paths import Grid
from attnphase.config.schema import Config, canonical, validate
from attnphase.errors import InputError
from attnphase.inputs import vocabularies
from attnphase.inputs.definitions import Given
from attnphase.progress import activity, share_done
from attnphase.study import contents, grids, limits, models, outputs, versions
from attnphase.study.cell_rule import CellRule
from attnphase.study.forecast import Forecast, Job
from attnphase.study.plans import table_plan
from attnphase.study.reading import read_table
from attnphase.waiting import duration, repeat

if TYPE_CHECKING:
    import pandas as pd

BATCH = ["omega", "init", "solution"]  # those that share their arithmetic
BAR = "{l_bar}{bar:10}| {n} of {total} jobs, {elapsed}{postfix}"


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
    name = _table(table)
    try:
        cores = whole(1, 4096).parse(cores)
    except ValueError as error:
        raise InputError(f"cores = {cores!r}: {error}") from None
    config = _config(name, settings)
    for axis, text in contents.named(config) if results is not None else ():
        if isinstance(text, Given):
            raise InputError(
                f"{axis} = {text} has no file to hash, so its cells cannot be kept in `results`. "
                "Leave `results` out, or put it in a file and name it as file.py:name."
            )
    kinds = list(table_plan(config, name)["grids"])
    for remark in limits.remarks(config) if {"training", "picture"} & set(kinds) else ():
        warnings.warn(remark, stacklevel=2)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(results or scratch, "cells").expanduser().absolute()
        config = versions.versioned(config, root)
        jobs = [(kind, job) for kind in kinds for job in _jobs(config, kind)]
        _run(config, jobs, root, cores, name if progress else None)
        _build(config, name, root, Path(scratch))
        return read_table(Path(scratch, name))


def _run(
    config: Config, jobs: list[tuple[str, Grid]], root: Path, cores: int, title: str | None
) -> None:
    """Without a `title` there is no progress bar."""
    from joblib import Parallel, delayed, parallel_config
    from tqdm import tqdm

    from attnphase.jobs.cells import CURRENT_CARD

    files = contents.places(config)
    if cores > 1 and config.probes:
        _workers_for(tuple(files))
    device = "cpu" if config["device"] == "cpu" else CURRENT_CARD
    how = files, device, limits.memory_bytes(config), config["threads"]
    calls = (
        delayed(_job)(k, Path.cwd(), kind, root, job, *how) for k, (kind, job) in enumerate(jobs)
    )
    estimates = [
        Job(kind, KINDS[kind].estimate(paths.values(job) | config.sizes())) for kind, job in jobs
    ]
    forecast, queue = Forecast(dict(enumerate(estimates)), cores), iter(range(len(jobs)))
    bar = tqdm(desc=title, total=len(jobs), disable=not title, bar_format=BAR)

    def say(elapsed: float = 0.0) -> None:
        here = cores == 1  # only then is a job's own progress in this process
        shares = dict.fromkeys(list(forecast.running), share_done()) if here else {}
        doing = f" ({activity()})" if here else ""
        left = duration(forecast.seconds_left(shares))
        bar.set_postfix_str(f"about {left} left. Running: {forecast.busy()}{doing}")

    with bar, parallel_config("loky", inner_max_num_threads=config["threads"]):
        for number in islice(queue, cores):
            forecast.start(number)
        stop = repeat(say)
        try:
            for number, count in Parallel(cores, return_as="generator_unordered")(calls):
                forecast.end(number, worked=count > 0)
                forecast.start(next(queue, -1))
                bar.update()
        finally:
            stop()
            bar.set_postfix_str("")


@lru_cache(maxsize=1)
def _workers_for(spellings: tuple[str, ...]) -> None:
    """Those of an earlier version have its data, its environment and its libraries."""
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor(reuse=True).shutdown()


def _job(number: int, folder: Path, *arguments: Any) -> tuple[int, int]:
    from attnphase.jobs.cells import compute

    os.chdir(folder)  # a worker outlives its sweep, and would stay in the folder of the first
    return number, compute(*arguments)


def _table(table: str) -> str:
    known = {Path(name).stem: name for name in TABLES if not name.endswith(".tex")}
    stem = str(table).strip().lower().removesuffix(".csv").removesuffix(".json")
    if stem not in known:
        raise InputError(f"table = {table!r}: {suggestion(stem, known)}use {', '.join(known)}.")
    return known[stem]


def _config(name: str, settings: dict[str, Any]) -> Config:
    from attnphase.jobs import fetch

    implied = {"experiment": next(x.name for x in EXPERIMENTS if name in x.tables), "batch": BATCH}
    config = outputs.as_targets(models.loaded(validate(implied | canonical(settings.items()))))
    if name not in outputs.tables(config):
        raise InputError(f"these settings give no {name}; docs/outputs.md says what it needs.")
    kinds = _kinds(config, name)
    limits.check_size(config, kinds)
    limits.check_torch(config)
    for model in filter(vocabularies.is_model, config["vocabulary"]):
        if not vocabularies.locate(model).exists():
            fetch.main(model, str(vocabularies.locate(model)))
    config = limits.with_tables(config)
    limits.check_data(config, kinds=kinds)
    return config


def _kinds(config: Config, name: str) -> set[str]:
    own = set(table_for(name, kinds := grids.kinds(config)).cells) & set(kinds)
    return own.union(*(_kinds(config, parent) for parent in TABLES[name].tables))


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
