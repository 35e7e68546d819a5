"""The resolved config that a study saves, with what it ran on."""

import json
import os
import platform
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import yaml

from attnphase import __version__
from attnphase.files import WORKFLOW
from attnphase.study import contents
from attnphase.study.catalog.experiments import experiment_of
from attnphase.study.cells import revisions
from attnphase.study.config.schema import Config
from attnphase.study.limits import machine_gb

_LIBRARIES = ("numpy", "scipy", "llvmlite", "torch", "pandas", "matplotlib", "seaborn", "snakemake")


def record(config: Config) -> dict[str, Any]:
    """Its keys, the spellings of its files, and the description that only loading could give."""
    model = {} if experiment_of(config).description else {"model": asdict(config.description)}
    return {"config": config.saved(), "files": contents.current(config), "loaded": model}


def resolved(record: Mapping[str, Any]) -> str:
    """YAML that reproduces the study when given as its config."""
    libraries = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            libraries[name] = version(name)
    provenance = {
        "attnphase": __version__,
        "commit": _commit(),
        "code": revisions.current() | record["files"],
        "libraries": libraries,
        "hardware": hardware(),
        **json.loads(json.dumps(record["loaded"])),
    }
    return (
        "# The resolved config of this study. To reproduce it: snakemake --configfile THIS_FILE\n"
        + yaml.safe_dump(record["config"], sort_keys=False, default_flow_style=None)
        + yaml.safe_dump({"provenance": provenance}, sort_keys=False)
    )


def hardware() -> dict[str, Any]:
    """The machine that Snakemake runs on."""
    cpu = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        cpu = next(line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    memory = machine_gb()
    system = f"{platform.system()} {platform.machine()}"
    return {"cpu": cpu, "cores": os.cpu_count(), "memory_gb": round(memory, 1), "system": system}


def _commit() -> str | None:
    if not (WORKFLOW / ".git").exists():
        return None
    try:
        command = ["git", "-C", str(WORKFLOW), "describe", "--always", "--dirty"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
