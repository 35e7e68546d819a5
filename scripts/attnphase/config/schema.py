"""The one typed definition of the config. Validation and docs/config.md both come from it."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from attnphase.config import values as v
from attnphase.errors import InputError

ALIASES = {"lambda": "ridge", "d": "dim"}
INITS = ("positional", "semantic", "random", "mixed")
OPTIMIZERS = ("flow", "gd", "adam", "lbfgs", "amp")
# What `batch` may name, and the axis of the cells that each stands for.
BATCH_AXES = {
    **{key: key for key in ("alpha", "omega", "sigma", "ridge", "dim", "seed", "init", "branch")},
    **{key: key for key in ("mixing", "student_rank", "teacher_rank")},
    **{"optimizer": "method", "time": "method"},
}
FIGURES = (
    "transition",
    "loss_map",
    "error_map",
    "phase_diagram",
    "comparison",
    "finite_size",
    "random_starts",
    "random_gap",
    "trajectories",
    "risk_plane",
    "attention",
)
MAX_RANK = 3


def _batch(value: Any) -> tuple[str, ...]:
    parse = v.axis(v.name(*BATCH_AXES, aliases=ALIASES | {"seeds": "seed"}))
    return () if value in (None, "", [], ()) else parse(value)


def _key(default: Any, description: str) -> Any:
    return Field(default=default, description=description)


def _optional(value: Any) -> float | None:
    return None if str(value).lower() in ("none", "null", "") else v.within(0.1, 1e6)(value)


_Positive = Annotated[tuple[float, ...], BeforeValidator(v.axis(v.within(1e-6, 1e6)))]
_Ranks = Annotated[tuple[int, ...], BeforeValidator(v.axis(v.whole(1, MAX_RANK)))]
_Step = Annotated[float, BeforeValidator(v.within(1e-6, 1e6))]
_Steps = Annotated[int, BeforeValidator(v.whole(1, 10**7))]
_Switch = Annotated[bool, BeforeValidator(v.switch)]


class Config(BaseModel):
    """A study. Each axis is a sorted tuple without repeats."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True)

    study: Annotated[str, BeforeValidator(v.folder)] = _key(
        "default", "Names the folder `results/STUDY/`."
    )
    alpha: _Positive = _key(
        "linspace(0.25, 2, 8)", "Axis. Sentences per dimension, α = n/d. Needs round(α d) ≥ 1."
    )
    omega: Annotated[tuple[float, ...], BeforeValidator(v.axis(v.within(0, 1)))] = _key(
        [0.1, 0.2, 0.3, 0.4], "Axis. ω in [0, 1]: how positional the teacher is."
    )
    sigma: Annotated[tuple[float, ...], BeforeValidator(v.axis(v.within(0.01, 10)))] = _key(
        0.5, "Axis. σ in [0.01, 10]: the standard deviation of a token's entries."
    )
    ridge: _Positive = _key(0.01, "Axis. λ, the weight of the ridge penalty. Also `lambda`.")
    dim: Annotated[tuple[int, ...], BeforeValidator(v.axis(v.whole(2, 10**7), rounded=True))] = (
        _key(1000, "Axis. d, the dimension of a token. A range is rounded. Also `d`, in a file.")
    )
    seeds: Annotated[tuple[int, ...], BeforeValidator(v.seeds)] = _key(
        4, "Axis. A list of seeds, or a count n, meaning 0 to n − 1."
    )
    init: Annotated[tuple[str, ...], BeforeValidator(v.axis(v.name(*INITS)))] = _key(
        ["positional", "semantic"], f"Axis. Where training starts: {', '.join(INITS)}."
    )
    mixing: Annotated[tuple[tuple[tuple[float, ...], ...], ...], BeforeValidator(v.matrices)] = (
        _key(
            [[0.6, 0.4], [0.4, 0.6]],
            f"Axis. The row-stochastic A. Its size is the number of tokens, 2 to {v.MAX_TOKENS}.",
        )
    )
    student_rank: _Ranks = _key(1, f"Axis. r, the columns of Q, at most {MAX_RANK}.")
    teacher_rank: _Ranks = _key(1, f"Axis. r*, the columns of Q*, at most {MAX_RANK}.")
    optimizer: Annotated[tuple[str, ...], BeforeValidator(v.axis(v.name(*OPTIMIZERS)))] = _key(
        "flow", f"Axis. How to train: {', '.join(OPTIMIZERS)}."
    )
    time: _Positive = _key(750, "Axis. How long `flow` runs. The paper's descent lasts 750.")
    gd_step: _Step = _key(0.15, "The step of `gd`.")
    gd_steps: _Steps = _key(5000, "How many steps `gd` takes.")
    adam_step: _Step = _key(0.01, "The step of `adam`.")
    adam_steps: _Steps = _key(2500, "How many steps `adam` takes.")
    device: Annotated[str, BeforeValidator(v.name("cpu", "cuda"))] = _key(
        "cpu", "Where training runs: cpu or cuda."
    )
    batch: Annotated[tuple[str, ...], BeforeValidator(_batch)] = _key(
        [], f"The axes whose cells share a job: any of {', '.join(BATCH_AXES)}."
    )
    threads: Annotated[int, BeforeValidator(v.whole(1, 1024))] = _key(
        1, "Threads of one training job. More pay only at large d."
    )
    memory_gb: Annotated[float | None, BeforeValidator(_optional)] = _key(
        None, "The most one cell may need. By default this machine's memory, or 2000 on a cluster."
    )
    alpha_max: Annotated[float, BeforeValidator(v.within(0.1, 1000))] = _key(
        20, "Where the search for thresholds ends, at most 1000."
    )
    boundaries: _Switch = _key(
        True, "Also locate the semantic onset, the positional end and the limit in ω."
    )
    cutoff: Annotated[float, BeforeValidator(v.within(0, 1))] = _key(
        0.2, "The cosine above which a student counts as semantic, or as positional."
    )
    trajectory: _Switch = _key(False, "Record (t, q, m, θ) while training.")
    pictures: _Switch = _key(
        False, "Draw the risk and the attention of the first seed's two minima at each point."
    )
    figures: Annotated[tuple[str, ...], BeforeValidator(v.axis(v.name("all", *FIGURES)))] = _key(
        "all", f"Which figures to draw, where they apply: all, or any of {', '.join(FIGURES)}."
    )


def canonical_key(key: object) -> str:
    text = str(key).strip().lstrip("\ufeff").lower()
    return ALIASES.get(text, text)


def validate(raw: Mapping[str, Any]) -> Config:
    """The config, or one error that lists every fault with its key, its value and its mend."""
    given = {canonical_key(key): value for key, value in raw.items()}
    given.pop("provenance", None)  # a saved config records it
    try:
        config = Config(**given)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = str(fault["loc"][0])
            if fault["type"] == "extra_forbidden":
                nearest = v.suggestion(key, [*Config.model_fields, "lambda"])
                mend = f"unknown key; {nearest}see the keys in docs/config.md"
            else:
                mend = fault["msg"].removeprefix("Value error, ")
            faults.append(f"  {key} = {_short(given.get(key))}: {mend}")
        raise InputError("\n".join(["the config is not valid:", *faults])) from None
    return config


def _short(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 120 else text[:117] + "..."
