"""Loading a study's model or functions, and refusing what is wrong with them before any job."""

import inspect
from dataclasses import replace
from typing import Any

from attnphase.catalog import values as v
from attnphase.catalog.axes import AXES, FILE_AXES
from attnphase.catalog.columns import RESERVED
from attnphase.catalog.experiments import SOLVABLE
from attnphase.config.schema import KEYS, Card, Config
from attnphase.errors import InputError
from attnphase.family import mixing
from attnphase.inputs import definitions, functions, models
from attnphase.model import summary
from attnphase.model.base import REQUIRED, Field, Model, fields_of
from attnphase.pinned import SETTINGS, pinned
from attnphase.study import limits, versions
from attnphase.training.sample import RANDOM

_PARSERS = {
    "float": v.several(v.Parser(v.number, "", float)),
    "int": v.several(v.whole(-(10**9), 10**9)),
    "bool": v.several(v.SWITCH),
    "str": v.WORDS,
}


def loaded(config: Config) -> Config:
    """With every field of its model in `parameters`, and its starts in `init`."""
    limits.check_combinations(config)
    if config["experiment"] != SOLVABLE:
        return config
    limits.check_torch(config.replaced(device="cpu"))
    with SETTINGS:  # another thread may load the same file
        versions.unload(config)
        if config["model"] == (models.BUILT_IN,):
            return versions.probed(_with_functions(config))
        return versions.probed(_with_model(config))


def _with_model(config: Config) -> Config:
    (text,) = config["model"]
    kind = definitions.target(config.reading("model", text).value())
    config = config.replaced(parameters=_parameters(kind, config["parameters"]))
    built = [models.build(kind, dict(point)) for point in AXES["parameters"].chosen(config)]
    from attnphase.model.check import check
    from attnphase.model.fresh import sizes

    with pinned():
        for model in built:
            check(model)
            _check_names(kind.__name__, config["parameters"], *summary.names(model))
        shape = max(sizes(model)[0] for model in built), max(len(x.columns) for x in built)
    card = Card(
        name=kind.__name__,
        description=inspect.cleandoc(kind.__doc__ or ""),
        directions=list(dict.fromkeys(name for model in built for name in model.directions)),
        columns=list(dict.fromkeys(name for model in built for name in model.columns)),
        shape=shape,
    )
    return replace(config.replaced(init=_starts(built, config["init"])), card=card)


def _parameters(kind: type[Model], given: v.Parameters) -> v.Parameters:
    fields = fields_of(kind)
    _check_names(kind.__name__, fields)
    for name in given.keys() - fields.keys():
        hint = f", or write `{name}: float = …` in the class" if hasattr(kind, name) else ""
        raise InputError(
            f"parameters: the model {kind.__name__} has no field {name}; "
            f"{v.suggestion(name, fields)}choose from {', '.join(fields)}{hint}."
        )
    found = {name: _values(kind, name, fields[name], given) for name in sorted(fields)}
    return v.Parameters(found, found)


def _values(kind: type[Model], name: str, field: Field, given: v.Parameters) -> tuple[Any, ...]:
    where = f"the field {name} of the model {kind.__name__}"
    if field.type not in _PARSERS:
        raise InputError(
            f"{where} has the type {field.type}. An annotated field is an axis, and so is a "
            "float, an int, a bool or a str. For a constant, leave the annotation out."
        )
    if name not in given and field.default is REQUIRED:
        raise InputError(f"{where} has no default. Give it a value in `parameters`.")
    parser = AXES["sigma"].parser if name == "sigma" else _PARSERS[field.type]
    try:
        if field.type == "str":
            return tuple(parser.parse(given.typed.get(name, [field.default])))
        listed = list(v.SCALARS.parse(given.typed[name])) if name in given else [field.default]
        return tuple(map(v.scalar, parser.parse(listed)))
    except ValueError as error:
        raise InputError(f"{where}: {error}.") from None


def _check_names(owner: str, names: Any, *more: str, allowed: Any = ("sigma",)) -> None:
    columns = (*RESERVED, *more)
    taken = {*KEYS, *AXES, *columns, *(f"{name}_err" for name in columns)} - set(allowed)
    for name in sorted(taken & set(names)):
        raise InputError(
            f"{owner} has a parameter {name}, which is the name of a key of the config or of a "
            "column of the tables. Rename it."
        )


def _starts(built: list[Model], asked: tuple[str, ...]) -> tuple[str, ...]:
    """The default of `init` means all that the model names, or else a random one."""
    named = set.intersection(*({name.lower() for name in model.starts} for model in built))
    if asked == KEYS["init"].parser.parse(KEYS["init"].default):
        return tuple(sorted(named)) or (RANDOM,)
    try:
        return tuple(v.several(v.name(*sorted(named), RANDOM)).parse(asked))
    except ValueError as error:
        name = type(built[0]).__name__
        raise InputError(f"init = {list(asked)} is no start of {name}: {error}.") from None


def _with_functions(config: Config) -> Config:
    """Each parameter is an argument of some attention, and each mixing gives its matrices."""
    for member in config.each_member():
        for A in member["mixing"]:
            for L in member["tokens"]:
                _check_mixing(member, A, L)
    if not config["parameters"]:
        return config
    taken = {
        name: argument
        for axis in functions.PREFIXES
        for text in filter(FILE_AXES[axis].is_file, config[axis])
        for name, argument in functions.keywords(config.reading(axis, text).value(), axis).items()
    }
    _check_names("the attention", config["parameters"], allowed=())
    for name in config["parameters"].keys() - taken:
        takes = f"they take {', '.join(sorted(taken))}" if taken else "they take none"
        raise InputError(
            f"parameters: neither attention has the argument {name}; {takes}. Those of "
            "teacher_attention begin with teacher_, and the family's own settings are keys."
        )
    typed = config["parameters"].typed
    found = {name: _arguments(name, taken[name], typed[name]) for name in sorted(typed)}
    return config.replaced(parameters=v.Parameters(found, found))


def _arguments(name: str, argument: inspect.Parameter, typed: Any) -> tuple[Any, ...]:
    is_text = argument.annotation in (str, "str") or isinstance(argument.default, str)
    try:
        return tuple((v.WORDS if is_text else v.SCALARS).parse(typed))
    except ValueError as error:
        raise InputError(f"parameters: {name}: {error}.") from None


def _check_mixing(config: Config, given: Any, L: int | None) -> None:
    if FILE_AXES["mixing"].is_file(given):
        A = config.reading("mixing", given).value()(L or 2)
    else:
        A = mixing.named(given, L or 2) if isinstance(given, str) else given
    if L not in (None, len(A)):
        raise InputError(
            f"tokens = {L}, but mixing is a matrix of {len(A)} rows. Leave tokens out, or give "
            "mixing as a form such as diagonal(0.6)."
        )
    for k, row in enumerate(A if True in config["causal"] else (), 1):
        if sum(row[:k]) == 0:
            raise InputError(
                f"causal: true leaves nothing of row {k} of mixing, {list(row)}. Give it some "
                "weight on or before the diagonal."
            )
