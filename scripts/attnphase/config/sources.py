"""Layering config.yaml, the config files and --config."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from attnphase.config.schema import canonical_key
from attnphase.errors import InputError


def read_file(path: Path, loader: Any = yaml.BaseLoader) -> dict[str, Any]:
    """A config file. By default every value stays text: YAML would read 1:2:8 as 3728."""
    try:
        content = yaml.load(Path(path).read_text(encoding="utf-8-sig"), Loader=loader) or {}
    except (OSError, UnicodeDecodeError, yaml.YAMLError) as error:
        raise InputError(f"cannot read the config {path}: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"the config {path} must be lines of `key: value`.")
    return content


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
    layers += [untraced, {key: merged[key] for key in command_line if key in merged}]
    result: dict[str, Any] = {}
    for layer in layers:
        spelt: dict[str, str] = {}
        for key, value in layer.items():
            if (first := spelt.setdefault(canonical_key(key), key)) != key:
                raise InputError(f"{first} and {key} are the same key; keep one of them.")
            result[canonical_key(key)] = value
    return result
