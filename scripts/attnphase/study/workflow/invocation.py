"""How Snakemake was started: what it does not hand to a Snakefile, or hands over changed."""

import argparse
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from attnphase.errors import InputError
from attnphase.files import WORKFLOW
from attnphase.study import contents
from attnphase.study.config.layers import as_typed, layered, read_file, recorded_code
from attnphase.study.config.schema import Config, validate


def read_config(merged: dict[str, Any], workflow: Any) -> Config:
    typed = typed_options()
    for option, uses in (("--configfile", typed.configfile), ("--config", typed.config)):
        if len(uses) > 1:
            together = " ".join(entry for use in uses for entry in use)
            raise InputError(
                f"Snakemake reads only the last {option}. Give it once: {option} {together}"
            )
    entries = typed.config[0] if typed.config else []
    command_line = as_typed(workflow.config_settings.config, entries)
    # Lowest precedence first: `configfile:` directives, then --configfile.
    given = list(workflow.config_settings.configfiles)
    files = [Path(path) for path in workflow.configfiles if Path(path) not in given] + given
    config = validate(layered(WORKFLOW / "config.yaml", merged, files, command_line))
    copies: dict[tuple[str, str], str] = {}
    for path in files:
        copies |= contents.kept(Path(path).parent, recorded_code(read_file(path)))
    return replace(config, copies=copies)


def on_cluster(workflow: Any) -> bool:
    """The executor is not known yet while the Snakefile is read; only clusters need --jobs."""
    return workflow.remote_exec or bool(workflow.resource_settings.nodes and shutil.which("sbatch"))


def uses_conda(workflow: Any) -> bool:
    return any(m.name == "CONDA" for m in workflow.deployment_settings.deployment_method)


def typed_options() -> argparse.Namespace:
    """Every use of the options that Snakemake merges, converts or forgets."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", "-C", nargs="*", action="append", default=[])
    parser.add_argument("--configfile", "--configfiles", nargs="*", action="append", default=[])
    parser.add_argument("--profile", action="append", default=[])
    parser.add_argument("--workflow-profile", default="default")
    return parser.parse_known_args(sys.argv[1:])[0]
