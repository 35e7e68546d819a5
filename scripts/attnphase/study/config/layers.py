"""Layering config.yaml, the config files and --config."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from attnphase.errors import InputError
from attnphase.study import migrations
from attnphase.study.config.schema import canonical, canonical_key


def read_file(path: Path, loader: Any = yaml.BaseLoader) -> dict[str, Any]:
    """A config file. By default every value stays text: YAML would read 1:2:8 as 3728."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig").expandtabs()  # JSON may have tabs
        if loader is yaml.BaseLoader:  # any other stands for Snakemake's own reading
            text = migrations.config_text(text)
        content = yaml.load(text, Loader=loader) or {}
        _refuse_repeats(yaml.compose(text, Loader=loader))
    except (OSError, UnicodeDecodeError, yaml.YAMLError) as error:
        raise InputError(f"cannot read the config {path}: {error}") from None
    except InputError as error:
        raise InputError(f"in the config {path}, {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"the config {path} must be lines of `key: value`.")
    return content


def recorded_code(saved: Mapping[str, Any]) -> dict[str, str]:
    """Of a study's saved config: the revisions and the spellings of the files that it ran on."""
    provenance = saved.get("provenance")
    return dict(provenance.get("code", {})) if isinstance(provenance, Mapping) else {}


def _refuse_repeats(node: yaml.Node | None) -> None:
    """YAML lets the last one win. Nested keys count too, as in a member or a module's config."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _refuse_repeats(item)
    if isinstance(node, yaml.MappingNode):
        seen = []
        for key, value in node.value:
            if key.value in seen:
                line = key.start_mark.line + 1
                raise InputError(f"{key.value} is given again on line {line}; keep one of them.")
            seen.append(key.value)
            _refuse_repeats(value)


def layered(
    default: Path, merged: Mapping[str, Any], files: Iterable[Path], command_line: Mapping[str, Any]
) -> dict[str, Any]:
    """Snakemake's `merged` config over the `default` file.

    Snakemake takes `lambda` and `ridge` for two keys, and has already converted the values. So each
    key is traced to its source, for its precedence and its text.
    """
    layers = [read_file(default)]
    untraced = {key: value for key, value in merged.items() if key not in command_line}
    for path in files:
        text, typed = read_file(path), read_file(path, yaml.SafeLoader)
        layers.append({k: text[k] for k in text if k in merged and typed.get(k) == merged[k]})
    for layer in layers[1:]:
        untraced = {key: value for key, value in untraced.items() if key not in layer}
    layers += [untraced, {key: value for key, value in command_line.items() if key in merged}]
    result: dict[str, Any] = {}
    for layer in layers:
        result |= canonical(layer.items())
    return result


def as_typed(converted: Mapping[str, Any], entries: Iterable[str]) -> dict[str, Any]:
    """The values of --config, with `study` as it was typed: Snakemake reads 1.10 as 1.1."""
    pairs = [entry.partition("=")[::2] for entry in entries]
    canonical((key, text) for key, text in pairs if not isinstance(converted.get(key), Mapping))
    for key, text in pairs:
        if isinstance(converted.get(key), Mapping | list):
            try:
                _refuse_repeats(yaml.compose(text, Loader=yaml.BaseLoader))
            except InputError as error:
                raise InputError(f"in --config {key}, {error}") from None
    names = {
        key: text
        for key, text in pairs
        if canonical_key(key) == "study" and isinstance(converted.get(key), int | float)
    }
    return {**converted, **names}
