"""One cell at a time: each setting has one value."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from attnphase.api.results import Baseline, Result, Student
from attnphase.api.thresholds import Thresholds
from attnphase.api.work import working
from attnphase.errors import InputError
from attnphase.model.arguments import scalars_of
from attnphase.model.arrays import Array
from attnphase.model.base import RANDOM, Model
from attnphase.model.description import SCALAR
from attnphase.model.memory import redone_on_mismatch
from attnphase.models.attention.model import Family
from attnphase.progress import telling
from attnphase.study import contents, grids, limits, loading
from attnphase.study.catalog.axes import AXES, FILE_AXES
from attnphase.study.catalog.experiments import SOLVABLE, axes_of
from attnphase.study.catalog.values import name, suggestion
from attnphase.study.config.schema import AXIS_KEYS, Config, canonical, canonical_key, validate
from attnphase.study.jobs.sample import sample_of
from attnphase.study.jobs.settings import loaded, model_of, task_of
from attnphase.training.backend import Backend
from attnphase.training.structured import with_scalars

GLOBAL = "global"


class OneCell(NamedTuple):
    """One cell's settings as its row shows them, and with one reading of each file for its name."""

    config: Config
    cell: dict[str, Any]
    own: dict[str, Any]


@redone_on_mismatch
def solve(
    alpha: float, omega: float | None = None, branch: str = GLOBAL, **settings: Any
) -> Result:
    """One branch of the theory at one point, or with "global" the branch of lowest loss.

    Only "global" looks at the other branches too, and so can fill `is_global` and `is_tie`.
    """
    from attnphase.results.tables.theory import fixed_points
    from attnphase.theory.describe import row_at, rows_at
    from attnphase.theory.diagram import diagram_of
    from attnphase.theory.verdicts import lowest_row

    settings = _with_omega(settings, omega)
    config, cell, own = one_cell("theory", settings, alpha=alpha)
    with working("theory"):
        diagram = diagram_of(task_of(own), cell["alpha"], cell["alpha"], cell["effort"])
        system = diagram.system
        branch = _branch(
            branch, list(dict.fromkeys([*system.description.branches, *system.branches]))
        )
        alpha = cell["alpha"]
        if branch != GLOBAL or not system.is_supported:
            found = [{"branch": branch, **row_at(diagram, alpha, branch)}]
        else:
            found = rows_at(diagram, alpha, only_rivals=True)
    solutions = {x["branch"]: x.get("matrices") for x in found}
    cells = (
        (cell | {"branch": x.pop("branch")}, x)
        for x in found or [{"branch": GLOBAL, "status": diagram.without_minimum}]
    )
    rows = _rows(fixed_points(frame_of_cells(*cells), config.description, branch == GLOBAL))
    diverged = [x for x in rows if x["status"] == "diverged"]
    row = diverged[0] if diverged else rows[lowest_row(rows) or 0]
    return Result(
        **_fields(row), _solution=solutions.get(row["branch"]), _cell=own, _settings=settings
    )


def _with_omega(settings: Mapping[str, Any], omega: float | None) -> dict[str, Any]:
    """ω may be given by position, and is then a setting like any other."""
    return dict(settings) if omega is None else {"omega": omega, **settings}


def _branch(given: str, names: list[str]) -> str:
    if given in names:
        return given
    try:
        return str(name(*names, GLOBAL).parse(given))
    except ValueError:
        hint = f"{suggestion(str(given), names)}choose from {', '.join([*names, GLOBAL])}"
        raise InputError(f"branch = {given!r}: {hint}") from None


def locate_thresholds(omega: float | None = None, **settings: Any) -> Thresholds:
    """α_c, α_l, the transitions and the ends of the named branches, in theory."""
    _, cell, own = one_cell("transition", settings, omega=omega)
    return Thresholds.of(task_of(own), cell["alpha_max"], cell["effort"])


def train(
    alpha: float,
    omega: float | None = None,
    init: str | Student | Array | None = None,
    seed: int | None = None,
    fresh: bool = False,
    **settings: Any,
) -> Student:
    """One training cell. From a named start, it has the numbers that the workflow gives.

    `seed` is 0 by default, and `init` the first that a study would take. `init` may also be weights
    of shape (d, R), or an earlier student. A cell's teacher and sentences depend on its α. So to
    follow a minimum, give the student: this run then keeps its seed, its teacher and the settings
    that you do not give, and adds to its sentences or leaves out the last ones. With `fresh` it
    draws new sentences of that teacher instead, as in fine-tuning.
    """
    from attnphase.results.tables.training import runs
    from attnphase.study.jobs import devices
    from attnphase.study.jobs.training import run

    settings, origin, generation = _with_omega(settings, omega), None, 0
    if fresh and not isinstance(init, Student):
        raise InputError("fresh=True keeps the teacher of an earlier student. Give that as init.")
    if isinstance(init, Student):
        if seed not in (None, init.row["seed"]):
            raise InputError(
                f"seed = {seed}, but a student goes on with its own seed, {init.row['seed']}. "
                "Leave the seed out, or give init=student.Q to train its weights on other data."
            )
        origin, seed = init._origin, init.row["seed"]
        settings, generation = following(init, settings), init._generation + bool(fresh)
    is_named = init is None or isinstance(init, str)
    named = init if is_named else RANDOM
    config, cell, own = _sample(
        "training", settings, 0 if seed is None else seed, alpha=alpha, init=named
    )
    for remark in limits.remarks(config):
        warnings.warn(remark, stacklevel=2)
    backend = Backend(memory=limits.memory_bytes(config))
    if config["device"] == "cuda":
        values = grids.values(config, "training")
        backend = devices.cuda(devices.current_card(), "training", values, config.shape)
    task = task_of(own)
    start = cell["init"] if is_named else _weights(init, cell["dim"], task.model)
    with working("training"):
        data = sample_of(own, origin[1] if origin else None, generation)
        if origin and origin != data.entropy[: len(origin)]:
            raise InputError("a student goes on only with its own dim, tokens and teacher_rank.")
        (trained,) = run(data, [(task, start)], cell, backend)
    cell = cell if is_named else cell | {"init": "given"}
    row = {key: value for key, value in trained.row.items() if key not in ("distances", "matrices")}
    row |= _rows(runs(frame_of_cells((cell, trained.row)), config["cutoff"], config.description))[0]
    return Student(
        **_fields(row),
        mechanism=row.get("mechanism"),
        Q=trained.Q[: data.d],
        Q_star=data.teacher,
        _cell=own,
        _solution=trained.row.get("matrices"),
        _origin=origin or data.entropy,
        _generation=generation,
        _settings=settings,
    )


def following(earlier: Result, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The earlier settings, and so too each field in `parameters`, unless these give another."""
    old, new = canonical(earlier._settings.items()), canonical(settings.items())
    fields = [x.get("parameters") for x in (old, new)]
    is_same = new.get("model", old.get("model")) == old.get("model")
    if is_same and all(isinstance(x, Mapping) for x in fields):
        new["parameters"] = {k: x for own in fields for k, x in (own or {}).items()}
    return old | new


def fit_baseline(
    alpha: float, omega: float | None = None, seed: int = 0, **settings: Any
) -> Baseline:
    """The model's baseline, on the sentences of the training cell with these settings."""
    from attnphase.results.tables.training import fits

    config, cell, own = _sample("baseline", settings, seed, alpha=alpha, omega=omega)
    if not config.description.baseline:
        raise InputError(f"the model {config.description.name} has no baseline_error.")
    with working("baseline"):
        (result,) = sample_of(own).baselines([model_of(own)])
    (row,) = _rows(fits(frame_of_cells((cell, {"status": "solved", **result}))))
    return Baseline(result["test_error"], result["test_error_theory"], result.get("W"), row)


def _weights(init: Any, d: int, model: Model) -> Array:
    """With the scalars of a student, or else those of the start."""
    R = len(model.columns)
    given = init.Q if isinstance(init, Student) else init
    try:
        Q = np.array(given.tolist() if hasattr(given, "tolist") else given, float)
    except (TypeError, ValueError):
        raise InputError("init must be the name of a start, a student, or an array.") from None
    if Q.shape != (d, R) and (Q.shape, R) != ((d,), 1):
        raise InputError(f"init has the shape {Q.shape}, and these settings need ({d}, {R}).")
    if not np.isfinite(Q).all():
        raise InputError("init holds NaN or infinity.")
    known = init.row if isinstance(init, Student) else {}
    scalars = [known.get(SCALAR + name, x) for name, x in scalars_of(model).items()]
    if np.isinf(scalars).any():
        scalars = init._solution["arguments"][: len(scalars)]  # the values that stand for ±∞
    return with_scalars(Q.reshape(d, R).T, np.array(scalars, float)).T


def _sample(kind: str, settings: Mapping[str, Any], seed: int, **given: Any) -> OneCell:
    if "seeds" in map(canonical_key, settings):
        raise InputError("this takes one seed, such as seed=3. Use `sweep` for several.")
    point = one_cell(kind, settings, seeds=[seed], **given)
    limits.check_data(point.config, kinds=[kind])
    return point


def one_cell(kind: str, settings: Mapping[str, Any], **given: Any) -> OneCell:
    unused = {"alpha": 1, "seeds": 1}  # their defaults are sweeps
    given = {key: value for key, value in given.items() if value is not None}
    asked = canonical([*given.items(), *settings.items()])
    config = validate(unused | asked)
    if config["members"] or config["experiment"] != SOLVABLE:
        raise InputError("this takes one solvable model. Use `sweep` for members or experiment.")
    if "omega" not in asked:
        config = config.replaced(omega=(Family.omega,))
    for key, listed in config["parameters"].items():
        if len(listed) > 1:
            raise InputError(f"{key} has {len(listed)} values; give one, or use `sweep`.")
    for key in AXIS_KEYS:
        if key.name in asked and isinstance(values := config[key.name], tuple) and len(values) > 1:
            raise InputError(f"{key.name} has {len(values)} values; give one, or use `sweep`.")
    limits.check_torch(config.replaced(device="cpu"))
    files = {axis: config[axis][0] for axis in FILE_AXES if axis in axes_of(config, kind)}
    with telling("loading"):
        config = loading.loaded(config)
        limits.check_settings(config)
        objects = loaded(files)
    if table := objects.get("vocabulary"):
        config = contents.with_width(config, {files["vocabulary"]: table.rows.shape[1]})
    cell = {axis: values[0] for axis, values in grids.values(config, kind).items()}
    return OneCell(config, cell, cell | objects)


def frame_of_cells(*cells: tuple[Mapping[str, Any], Mapping[str, Any]]) -> Any:
    from attnphase.results.tables.cells import frame_of

    spelt = [({a: AXES[a].spell(x) for a, x in cell.items()}, row) for cell, row in cells]
    return frame_of(spelt)


def _rows(table: Any) -> list[dict[str, Any]]:
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))


def _fields(row: Mapping[str, Any]) -> dict[str, Any]:
    names = ("status", "q", "m", "theta", "train_loss", "test_error")
    return {key: row.get(key) for key in names} | {"row": row}
