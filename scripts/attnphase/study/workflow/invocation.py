"""How Snakemake was started: what it does not hand to a Snakefile, or hands over changed."""

import argparse
import os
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
    typed = _options()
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


def apply_profile(workflow: Any, rule: Any, name: str) -> None:
    """Give `rule` what the profile sets for the rule `name`, beneath any --set-resources.

    Snakemake drops all of a profile's `set-resources` at the first --set-resources, and does not
    apply it to a rule that a module has renamed. A GPU job would lose its partition.
    """
    from snakemake.cli import get_profile_dir, parse_set_resources
    from snakemake.profiles import ProfileConfigFileParser

    if rule.resources is None or not workflow.is_main_process:  # the module's user left it out
        return
    entries = None
    for profile in _options().profile or os.environ.get("SNAKEMAKE_PROFILE", "").split():
        typed_in = Path(os.environ.get("PWD", "."), profile)  # --directory has moved us since
        if found := get_profile_dir(str(typed_in) if typed_in.exists() else profile):
            with found[1].open() as file:
                entries = ProfileConfigFileParser().parse(file).get("set-resources", entries)
    given = workflow.resource_settings.overwrite_resources
    for resources in (
        parse_set_resources(entries).get(name),
        given.get(name),
        given.get(rule.name),
    ):
        rule.resources.update(resources or {})


def _options() -> argparse.Namespace:
    """Every use of the options that Snakemake merges, converts or forgets."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", "-C", nargs="*", action="append", default=[])
    parser.add_argument("--configfile", "--configfiles", nargs="*", action="append", default=[])
    parser.add_argument("--profile", action="append", default=[])
    return parser.parse_known_args(sys.argv[1:])[0]
