"""Keeping a site's settings, where Snakemake would drop them.

Snakemake drops all of a profile's `set-resources` at the first --set-resources, and all of its
`default-resources` at the first --default-resources. Nor does it apply `set-resources` to a rule
that a module has renamed. A job would lose its partition or its account.
"""

import os
from functools import cache
from pathlib import Path
from typing import Any

from attnphase.study.workflow.internals import if_still_there
from attnphase.study.workflow.invocation import typed_options


def apply(workflow: Any, named_rules: list[tuple[str, Any]]) -> None:
    """Give each rule what the profiles set for its name, beneath what the command line sets."""
    with if_still_there("--set-resources and --default-resources replace those of a profile"):
        if not workflow.is_main_process:
            return
        defaults, by_rule = _of_profiles(Path(workflow.main_snakefile).parent)
        given = workflow.resource_settings.overwrite_resources
        for name, rule in named_rules:
            if rule.resources is not None:  # or else the module's user has left the rule out
                for key in defaults.keys() - rule.resources.keys():
                    rule.resources[key] = defaults[key]
                for resources in (by_rule.get(name), given.get(name), given.get(rule.name)):
                    rule.resources.update(resources or {})


@cache
def _of_profiles(project: Path) -> tuple[Any, dict[str, Any]]:
    """Return the default resources and those of each rule. A later profile wins, key by key."""
    from snakemake.cli import parse_set_resources
    from snakemake.profiles import ProfileConfigFileParser

    defaults, by_rule = [], []
    for path in _files(project):
        with path.open() as file:
            profile = ProfileConfigFileParser().parse(file)
        defaults += [f"any:{entry}" for entry in _listed(profile.get("default-resources", []))]
        by_rule += _listed(profile.get("set-resources", []))
    return parse_set_resources(defaults).get("any", {}), parse_set_resources(by_rule)


def _listed(entries: str | list[str]) -> list[str]:
    return [entries] if isinstance(entries, str) else entries


def _files(project: Path) -> list[Path]:
    """Find the files of the profiles in use as Snakemake does, the lowest precedence first."""
    from snakemake.cli import get_profile_dir

    options, began_in = typed_options(), Path(os.environ.get("PWD", "."))  # before --directory
    names = options.profile or os.environ.get("SNAKEMAKE_PROFILE", "").split()
    places = [began_in / name if (began_in / name).exists() else name for name in names]
    folders = began_in, began_in / "profiles", project / "profiles"
    of_workflow = (folder / options.workflow_profile for folder in folders)
    places += [path for path in of_workflow if path.exists()][:1]
    return [found[1] for place in places if (found := get_profile_dir(str(place)))]
