"""What a user has written holds, even where it equals a default."""

import os
import re
import subprocess

import pytest
import yaml

import attnphase
from attnphase import InputError
from attnphase.study import loading
from attnphase.study.config.layers import layered, read_file
from attnphase.study.config.schema import validate
from helpers import RELEASES, ROOT, SNAKEMAKE, TRAINING, edit, variant

THREE = variant(starts={"positional": [[0.1]], "semantic": [[1]], "third": [[-1]]})
PAIR = ["positional", "semantic"]


@pytest.mark.parametrize(
    "given, optimizer",
    [({}, "lbfgs"), ({"optimizer": "auto"}, "lbfgs"), ({"optimizer": "flow"}, "flow")],
)
def test_the_optimizer_at_extensive_rank(given, optimizer):
    assert validate({"experiment": "extensive"} | given)["optimizer"] == (optimizer,)


@pytest.mark.parametrize(
    "given, starts",
    [({}, [*PAIR, "third"]), ({"init": ["Auto"]}, [*PAIR, "third"]), ({"init": PAIR}, PAIR)],
)
def test_the_starts_of_a_class(given, starts):
    assert list(loading.loaded(validate({"model": THREE} | given))["init"]) == starts


def test_starts_that_a_class_lacks_are_refused():
    with pytest.raises(InputError, match="init: auto"):
        attnphase.sweep("training", model="logistic", init=PAIR)


@pytest.mark.parametrize(
    "path", sorted(RELEASES.glob("*/config.yaml")), ids=lambda x: x.parent.name
)
def test_only_a_line_that_init_wrote_stands_for_auto(path, tmp_path):
    def optimizer(file):
        merged = read_file(file, yaml.SafeLoader) | {"experiment": "extensive"}
        raw = layered(ROOT / "config.yaml", merged, [file], {"experiment": "extensive"})
        return validate(raw)["optimizer"]

    assert read_file(path)["init"] == "auto" and optimizer(path) == ("lbfgs",)
    (tmp_path / "edited.yaml").write_text(re.sub(r"#.*", "", path.read_text()))
    assert optimizer(tmp_path / "edited.yaml") == ("flow",)


def test_an_unfinished_run_at_extensive_rank_is_a_row():
    settings = {"optimizer": "gd", "gd_steps": 200, "dim": 30, "alpha": 0.2, "seeds": 1}
    runs = attnphase.sweep("training", experiment="extensive", **settings)
    assert runs.status.tolist() == ["not_converged"]


def planned_resources(project, *options, snakefile=ROOT / "Snakefile"):
    """Of a job that trains and of one that fits the baseline, at a site with an account."""
    (site := project.folder / "profiles" / "site").mkdir(parents=True)
    (site / "config.yaml").write_text((ROOT / "profiles/slurm/config.yaml").read_text())
    edit(site / "config.yaml", "# slurm_account", "slurm_account")
    targets = [TRAINING, "results/s/baseline.csv"]
    settings = ["study=s", "device=cuda", "alpha=2", "omega=0.3", "seeds=1", "init=semantic"]
    done = subprocess.run(
        [*SNAKEMAKE, "-n", "-s", snakefile, *targets, *options, "--config", *settings],
        cwd=project.folder,
        env=os.environ | {"PWD": str(project.folder)},
        capture_output=True,
        text=True,
        check=True,
    )
    found = dict(re.findall(r"rule (\w+):\n(?:    .*\n)*?    resources: (.*)", done.stdout))
    return *(
        set(found[x].split(", ")) for x in ("training_gpu", "baseline")
    ), done.stdout + done.stderr


@pytest.mark.parametrize(
    "profile",
    ["--profile=profiles/site", "--workflow-profile=profiles/site", "--workflow-profile=site"],
)
def test_a_sites_settings_hold_beside_the_command_lines(project, profile):
    options = [
        "--set-resources",
        "baseline:mem_mb=3000",
        "--default-resources",
        "slurm_partition=short",
    ]
    gpu, cpu, _ = planned_resources(project, profile, *options)
    assert {"slurm_partition=gpu", "slurm_account=my_account", "gpu=1"} <= gpu
    assert {"slurm_partition=short", "slurm_account=my_account", "mem_mb=3000"} <= cpu


def test_a_snakemake_that_lacks_a_private_name_runs_and_says_what_is_lost(project):
    snakefile = project.folder / "Snakefile"
    snakefile.write_text(
        f'import snakemake.cli\ndel snakemake.cli.get_profile_dir\ninclude: "{ROOT}/Snakefile"\n'
    )
    gpu, _, said = planned_resources(project, "--profile=profiles/site", snakefile=snakefile)
    assert "slurm_partition=gpu" in gpu and "replace those of a profile" in said
