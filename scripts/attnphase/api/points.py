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
from attnphase.catalog.experiments import FAMILY, SOLVABLE, axes_of, experiment_of
from attnphase.catalog.values import name, suggestion
from attnphase.config.schema import AXIS_KEYS, Config, canonical, canonical_key, validate
from attnphase.errors import InputError
from attnphase.family.branches import OVERLAPS
from attnphase.family.model import Family
from attnphase.inputs import vocabularies
from attnphase.jobs.sample import sample_of, sentences_of
from attnphase.jobs.settings import family_of, loaded, task_of
from attnphase.model.arrays import Array
from attnphase.study import combinations, grids, limits, models
from attnphase.training.backend import Backend
from attnphase.training.sample import RANDOM
from attnphase.waiting import telling

GLOBAL = "global"


class Point(NamedTuple):
    """One cell's settings as its row shows them, and with one reading of each file for its name."""

    config: Config
    cell: dict[str, Any]
    own: dict[str, Any]


def solve(
    alpha: float, omega: float | None = None, branch: str = GLOBAL, **settings: Any
) -> Result:
    """One branch of the theory at one point, or with "global" the branch of lowest loss.

    Only "global" looks at the other branches too, and so can fill `is_global` and `is_tie`.
    """
    from attnphase.family.theory.system import diagram_of
    from attnphase.tables.theory import fixed_points
    from attnphase.theory.describe import row_at, rows_at
    from attnphase.thresholds.reading import contenders

    config, cell, own = _point("theory", settings, alpha=alpha, omega=omega)
    is_family = experiment_of(config) is FAMILY
    with working("theory", cell):
        diagram = diagram_of(*task_of(own), cell["alpha"], cell["alpha"])
        system = diagram.system
        branch = _branch(branch, list(OVERLAPS if is_family else system.branches))
        alpha = cell["alpha"]
        if branch != GLOBAL or not system.is_supported:
            found = [{"branch": branch, **row_at(diagram, alpha, branch)}]
        else:
            rivals = {curve.branch for curve in contenders(diagram, diagram.branches, alpha)}
            found = rows_at(diagram, alpha, [x for x in diagram.branches if x in rivals])
    cells = (
        (cell | {"branch": x.pop("branch")}, x)
        for x in found or [{"branch": GLOBAL, "status": "failed"}]
    )
    rows = _rows(fixed_points(_frame(*cells)))
    if branch != GLOBAL:
        return Result(**_fields(rows[0] | {"is_global": None, "is_tie": None}))
    return Result(**_fields(next((row for row in rows if row["is_global"]), rows[0])))


def _branch(given: str, names: list[str]) -> str:
    if given in names:
        return given
    try:
        return str(name(*names, GLOBAL).parse(given))
    except ValueError:
        hint = f"{suggestion(str(given), names)}choose from {', '.join([*names, GLOBAL])}"
        raise InputError(f"branch = {given!r}: {hint}") from None


def locate_thresholds(omega: float | None = None, **settings: Any) -> Thresholds:
    """The transitions in theory. For the family: α_c, α_l and the ends of the branches."""
    _, cell, own = _point("transition", settings, omega=omega)
    return Thresholds.of(task_of(own), cell)


def train(
    alpha: float,
    omega: float | None = None,
    init: str | Student | Array | None = None,
    seed: int | None = None,
    **settings: Any,
) -> Student:
    """One training cell. From a named start, it has the numbers that the workflow gives.

    `seed` is 0 by default, and `init` the first that a study would take. `init` may also be weights
    of shape (d, R), or an earlier student. A cell's teacher and sentences depend on its α. So to
    follow a minimum, give the student: this run then keeps its seed, its teacher and the settings
    that you do not give, and adds to its sentences or leaves out the last ones.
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
    is_named = init is None or isinstance(init, str)
    named = init if is_named else RANDOM
    config, cell, own = _sample(
        "training", settings, 0 if seed is None else seed, alpha=alpha, omega=omega, init=named
    )
    for remark in limits.remarks(config):
        warnings.warn(remark, stacklevel=2)
    backend = Backend(memory=limits.memory_bytes(config))
    if config["device"] == "cuda":
        values = grids.values(config, "training") | config.sizes()
        backend = devices.cuda(devices.current_card(), values)
    task = task_of(own)
    start = cell["init"] if is_named else _weights(init, cell["dim"], len(task.model.columns))
    draw = partial(sample_of, own, origin[1] if origin else None)
    with working("training", cell):
        data = draw()
        if origin not in (None, data.entropy):
            raise InputError("a student goes on only with its own dim, tokens and teacher_rank.")
        (trained,) = run(data, [(task, start)], cell, backend)
    cell = cell if is_named else cell | {"init": "given"}
    row = {key: value for key, value in trained.row.items() if key != "strays"}
    row |= _rows(runs(_frame((cell, trained.row)), config["cutoff"]))[0]
    return Student(
        **_fields(row),
        mechanism=row.get("mechanism"),
        Q=trained.Q,
        Q_star=data.teacher,
        _model=task.model if isinstance(task.model, Family) else None,
        _draw=draw,
        _origin=data.entropy,
        _settings=settings,
    )


def fit_baseline(
    alpha: float, omega: float | None = None, seed: int = 0, **settings: Any
) -> Baseline:
    """The linear positional baseline, on the sentences of the training cell with these settings."""
    from attnphase.family.training.baseline import fit
    from attnphase.tables.training import fits

    _, cell, own = _sample("baseline", settings, seed, alpha=alpha, omega=omega)
    with working("baseline", cell):
        (result,) = fit(sentences_of(own), [family_of(own)])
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
    limits.check_data(point.config, kinds=[kind])
    return point


def _point(kind: str, settings: Mapping[str, Any], **given: Any) -> Point:
    unused = {"alpha": 1, "seeds": 1}  # their defaults are sweeps
    given = {key: value for key, value in given.items() if value is not None}
    asked = canonical([*given.items(), *settings.items()])
    config = validate(unused | asked)
    if config["members"] or config["experiment"] != SOLVABLE:
        raise InputError("this takes one solvable model. Use `sweep` for members or experiment.")
    if kind not in experiment_of(config).kinds:
        raise InputError(f"only {FAMILY.called} has a {kind}.")
    if "omega" not in asked:
        config = config.replaced(omega=(Family.omega,))
    for key, listed in config["parameters"].items():
        if len(listed) > 1:
            raise InputError(f"{key} has {len(listed)} values; give one, or use `sweep`.")
    for key in AXIS_KEYS:
        if key.name in asked and isinstance(values := config[key.name], tuple) and len(values) > 1:
            raise InputError(f"{key.name} has {len(values)} values; give one, or use `sweep`.")
    limits.check_torch(config.replaced(device="cpu"))
    combinations.check(config)
    files = {axis: config[axis][0] for axis in FILE_AXES if axis in axes_of(config, kind)}
    fetches = vocabularies.is_model(config["vocabulary"][0])
    with telling("loading", costs.GATHERING["vocabulary"] if fetches else costs.TORCH_START):
        config, objects = models.loaded(config), loaded(files)
    if table := objects.get("vocabulary"):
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
    return {key: row.get(key) for key in names} | {"row": row}
