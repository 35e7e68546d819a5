"""One cell at a time: each setting has one value."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from attnphase.api.results import Baseline, Result, Student, Thresholds
from attnphase.api.work import working
from attnphase.catalog import costs
from attnphase.catalog.axes import AXES, FILE_AXES
from attnphase.catalog.keys import SOLVABLE
from attnphase.catalog.kinds import KINDS
from attnphase.catalog.values import name
from attnphase.config.schema import AXIS_KEYS, Config, canonical, canonical_key, validate
from attnphase.errors import InputError
from attnphase.inputs import vocabularies
from attnphase.jobs.sample import sentences_of
from attnphase.jobs.settings import loaded, task_of
from attnphase.model.arrays import Array
from attnphase.study import combinations, grids, limits
from attnphase.theory.branches import OVERLAPS, default_branches
from attnphase.training.backend import Backend
from attnphase.waiting import telling


class Point(NamedTuple):
    """One cell's settings as its row shows them, and with one reading of each file for its name."""

    config: Config
    cell: dict[str, Any]
    own: dict[str, Any]


def solve(alpha: float, omega: float, branch: str, **settings: Any) -> Result:
    """One branch of the theory at one point, or with "global" the branch of lowest loss.

    Only "global" solves the other branches too, and so can fill `is_global` and `is_tie`.
    """
    from attnphase.tables.theory import fixed_points
    from attnphase.theory.describe import row_at

    _, cell, own = _point("theory", settings, alpha=alpha, omega=omega)
    try:
        branch = name(*OVERLAPS, "global").parse(branch)
    except ValueError as error:
        raise InputError(f"branch = {branch!r}: {error}") from None
    task = task_of(own)
    branches = default_branches(task.student_rank, task.heads) if branch == "global" else [branch]
    with working("theory", cell, len(branches)):
        cells = [(cell | {"branch": b}, row_at(cell["alpha"], task, b)) for b in branches]
    rows = _rows(fixed_points(_frame(*cells)))
    if branch != "global":
        return Result(**_fields(rows[0] | {"is_global": None, "is_tie": None}))
    return Result(**_fields(next((row for row in rows if row["is_global"]), rows[0])))


def locate_thresholds(omega: float, **settings: Any) -> Thresholds:
    """α_c and α_l in theory, and the ends of the branches."""
    from attnphase.thresholds.landscape import Landscape
    from attnphase.thresholds.transitions import transitions

    _, cell, own = _point("threshold", settings, omega=omega)
    task, alpha_max = task_of(own), cell["alpha_max"]
    with working("threshold", cell):
        return Thresholds(*transitions(Landscape(task, alpha_max)), task, alpha_max, cell)


def train(
    alpha: float,
    omega: float,
    init: str | Student | Array,
    seed: int | None = None,
    **settings: Any,
) -> Student:
    """One training cell. From a named start, it has the numbers that the workflow gives.

    `seed` is 0 by default. `init` may also be weights of shape (d, R), or an earlier student. A
    cell's teacher and sentences depend on its α. So to follow a minimum, give the student: this run
    then keeps its seed, its teacher and the settings that you do not give, and adds to its
    sentences or leaves out the last ones.
    """
    from attnphase.jobs import devices
    from attnphase.jobs.training import run
    from attnphase.tables.training import runs

    origin = None
    if isinstance(init, Student):
        if seed not in (None, init.row["seed"]):
            raise InputError(
                f"seed = {seed}, but a student goes on with its own seed, {init.row['seed']}. "
                "Leave the seed out, or give init=student.Q to train its weights on other data."
            )
        origin, seed = init._origin, init.row["seed"]
        settings = canonical(init._settings.items()) | canonical(settings.items())
    named = init if isinstance(init, str) else "random"
    config, cell, own = _sample(
        "training", settings, 0 if seed is None else seed, alpha=alpha, omega=omega, init=named
    )
    for remark in limits.remarks(config):
        warnings.warn(remark, stacklevel=2)
    backend = Backend(memory=limits.memory_bytes(config))
    if config["device"] == "cuda":
        backend = devices.cuda(devices.current_card(), config)
    task = task_of(own)
    start = cell["init"] if isinstance(init, str) else _weights(init, cell["dim"], task.R)
    draw = partial(sentences_of, own, origin[1] if origin else None)
    with working("training", cell):
        data = draw()
        if origin not in (None, data.entropy):
            raise InputError("a student goes on only with its own dim, tokens and teacher_rank.")
        (trained,) = run(data, [(task, start)], cell, backend)
    cell = cell if isinstance(init, str) else cell | {"init": "given"}
    row: dict[str, Any] = dict(trained.row)
    row |= _rows(runs(_frame((cell, trained.row)), config["cutoff"]))[0]
    return Student(
        **_fields(row),
        mechanism=row["mechanism"],
        Q=trained.Q,
        Q_star=data.Q_star,
        _task=task,
        _draw=draw,
        _origin=data.entropy,
        _settings=settings,
    )


def fit_baseline(alpha: float, omega: float, seed: int = 0, **settings: Any) -> Baseline:
    """The linear positional baseline, on the sentences of the training cell with these settings."""
    from attnphase.baseline.fit import fit
    from attnphase.tables.training import fits

    _, cell, own = _sample("baseline", settings, seed, alpha=alpha, omega=omega)
    with working("baseline", cell):
        (result,) = fit(sentences_of(own), [task_of(own)])
    (row,) = _rows(fits(_frame((cell, result))))
    return Baseline(result["test_error"], result["test_error_theory"], np.array(result["W"]), row)


def _weights(init: Any, d: int, R: int) -> Array:
    given = init.Q if isinstance(init, Student) else init
    try:
        Q = np.array(given.tolist() if hasattr(given, "tolist") else given, float)
    except (TypeError, ValueError):
        raise InputError("init must be the name of a start, a student, or an array.") from None
    if Q.shape != (d, R) and (Q.shape, R) != ((d,), 1):
        raise InputError(f"init has the shape {Q.shape}, and these settings need ({d}, {R}).")
    if not np.isfinite(Q).all():
        raise InputError("init holds NaN or infinity.")
    return Q.reshape(d, R)


def _sample(kind: str, settings: Mapping[str, Any], seed: int, **given: Any) -> Point:
    if "seeds" in map(canonical_key, settings):
        raise InputError("this takes one seed, such as seed=3. Use `sweep` for several.")
    point = _point(kind, settings, seeds=[seed], **given)
    limits.check_data(point.config)
    return point


def _point(kind: str, settings: Mapping[str, Any], **given: Any) -> Point:
    unused = {"alpha": 1, "init": "random", "seeds": 1}  # their defaults are sweeps
    asked = canonical([*given.items(), *settings.items()])
    config = validate(unused | asked)
    if config["members"] or config["experiment"] != SOLVABLE:
        raise InputError("this takes one solvable model. Use `sweep` for members or experiment.")
    for key in AXIS_KEYS:
        if key.name in asked and isinstance(values := config[key.name], tuple) and len(values) > 1:
            raise InputError(f"{key.name} has {len(values)} values; give one, or use `sweep`.")
    limits.check_torch(config.replaced(device="cpu"))
    combinations.check(config)
    files = {axis: config[axis][0] for axis in FILE_AXES if axis in KINDS[kind].axes}
    fetches = vocabularies.is_model(files["vocabulary"])
    with telling("loading", costs.GATHERING["vocabulary"] if fetches else costs.TORCH_START):
        objects = loaded(files)
    if table := objects["vocabulary"]:
        config = limits.with_width(config, {files["vocabulary"]: table.rows.shape[1]})
    cell = {axis: values[0] for axis, values in grids.values(config, kind).items()}
    return Point(config, cell, cell | objects)


def _frame(*cells: tuple[Mapping[str, Any], Mapping[str, Any]]) -> Any:
    from attnphase.tables.cells import frame_of

    spelt = [({a: AXES[a].spell(x) for a, x in cell.items()}, row) for cell, row in cells]
    return frame_of(spelt)


def _rows(table: Any) -> list[dict[str, Any]]:
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))


def _fields(row: Mapping[str, Any]) -> dict[str, Any]:
    names = ("status", "q", "m", "theta", "train_loss", "test_error")
    return {key: row[key] for key in names} | {"row": row}
