"""A model that is a class: a shipped one, or the user's."""

from dataclasses import replace
from typing import Any

from attnphase.errors import InputError
from attnphase.model.base import RANDOM, REQUIRED, Field, Model, at_dim, fields_of, has
from attnphase.model.description import describe, value_names
from attnphase.pinned import pinned
from attnphase.study.catalog import values as v
from attnphase.study.catalog.axes import AXES, PENALTIES
from attnphase.study.catalog.columns import RESERVED
from attnphase.study.config.schema import KEYS, Config
from attnphase.study.inputs import definitions, models

_PARSERS = {
    "float": v.several(v.Parser(v.number, "", float)),
    "int": v.several(v.whole(-(10**9), 10**9)),
    "bool": v.several(v.SWITCH),
    "str": v.WORDS,
}


def load(config: Config) -> Config:
    (text,) = config["model"]
    kind = definitions.target(config.reading("model", text).value())
    config = config.replaced(parameters=_parameters(kind, config["parameters"]))
    for name in (x for x in PENALTIES if x in config["parameters"] and any(config[x])):
        raise InputError(
            f"the key {name} cannot go with the model {kind.__name__}, which has a field of that "
            "name. Set the field in `parameters`, or rename it."
        )
    built = [models.build(kind, dict(point)) for point in AXES["parameters"].chosen(config)]
    if has(built[0], "coordinates"):
        built = [at_dim(model, d) for model in built for d in config["dim"]]
    from attnphase.model.check import check_model
    from attnphase.model.fresh import sizes

    with pinned():
        for model in built:
            check_model(model)
            check_names(kind.__name__, config["parameters"], *value_names(model))
        shape = max(sizes(model)[0] for model in built), max(len(x.columns) for x in built)
    config = config.replaced(init=_starts(built, config["init"]))
    return replace(config, description=describe(*built), loaded_shape=shape)


def _parameters(kind: type[Model], given: v.Parameters) -> v.Parameters:
    fields = fields_of(kind)
    check_names(kind.__name__, fields)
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


def check_names(owner: str, names: Any, *more: str, allowed: Any = ("sigma", *PENALTIES)) -> None:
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


def check(config: Config) -> None:
    if config["seeds"] and (d := min(config["dim"])) <= (K := len(config.description.overlaps)):
        raise InputError(f"dim = {d} is too small for {K} directions. Raise it to {K + 1}.")
