"""A project and a study made by format 1's release. Never regenerate tests/data/released."""

import re
import shutil
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest

import attnphase
from attnphase import cli
from attnphase.config.schema import validate
from attnphase.config.sources import read_file
from attnphase.study import figures
from helpers import RELEASED, SNAKEMAKE, Project, edit

STORED = {path.stem: pd.read_csv(path) for path in RELEASED.glob("results/old/*.csv")}
MEASURED = ("thresholds_measured", "random_thresholds")


@pytest.fixture
def old(tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path / "old")
    monkeypatch.chdir(tmp_path / "old")
    return Project(tmp_path / "old")


def assert_whole(folder, names=STORED, rebuilt=True):
    with warnings.catch_warnings(action="error"):
        found = attnphase.load_study(folder)
    assert found.keys() - {"theory_curves"} == STORED.keys() and len(STORED) == 9
    for name in names:
        stored = STORED[name]
        if rebuilt:  # format 1's intervals covered too little
            stored = stored.drop(
                columns=stored.filter(regex="^alpha_.*_(low|high|err)$").columns
                if name in MEASURED
                else []
            )
        # Format 1 rounded the normal quantile in Wilson's interval to 1.96.
        rtol = 1e-4 if name == "random_starts" else 1e-12
        pd.testing.assert_frame_equal(found[name][stored.columns], stored, rtol=rtol, atol=1e-15)


def test_the_study_opens_whole(old, capsys):
    assert_whole("results/old", rebuilt=False)
    cli.main(["partial", "old"])
    assert capsys.readouterr().out.count("(100%)") == 6
    assert_whole("results/old/partial")


def test_a_mix_in_it_is_reported(old):
    edit(old.folder / "results/old/config.yaml", "ridge: [0.01]", "ridge: [0.1]")
    with pytest.warns(UserWarning, match="theory.csv: made with other ridge"):
        attnphase.load_study("results/old")


def test_its_saved_config_runs_and_recomputes_only_training(old):
    """Format 1 called some runs converged that do not stay."""
    before = old.cells()
    command = [*SNAKEMAKE, "--cores", "2", "--configfile", "results/old/config.yaml"]
    subprocess.run(command, check=True, capture_output=True)
    assert len(before) == 25 and before.items() <= old.cells().items()
    assert {path.name for path in old.folder.glob("results/logs/*")} == {
        "training",
        "stability",
        "curve",
    }
    assert_whole("results/old", ["theory", "theory_scan", "baseline", "thresholds"])
    numbers = ["init", "mechanism", "train_loss", "test_error", "theta"]
    again = old.table("results/old/training.csv")
    pd.testing.assert_frame_equal(again[numbers], STORED["training"][numbers], rtol=1e-3)
    assert (old.folder / "results/old/figures/transition_omega=0.3.png").exists()
    saved, stored = (read_file(f / "results/old/config.yaml") for f in (old.folder, RELEASED))
    assert all(saved[key] == stored[key] for key in stored.keys() - {"provenance"})


def test_its_config_is_still_the_default_study():
    assert validate(read_file(RELEASED / "config.yaml")) == validate({})


def test_figures_keep_their_names():
    axes = {"alpha": 1, "dim": [10, 20], "sigma": [0.5, 1], "optimizer": ["flow", "amp"]}
    mixing = [[[0.6, 0.4], [0.4, 0.6]], np.eye(3)]
    config = validate(axes | {"mixing": mixing})
    names = [
        "transition_omega=0.1_dim=10_sigma=1_mixing=A2_method=amp",
        "comparison_method_omega=0.4_dim=20_sigma=0.5_mixing=A1",
        "phase_diagram_sigma=1_mixing=A1",
        "finite_size_omega=0.2_sigma=1_mixing=A2_method=flow_750",
    ]
    assert all(figures.named(config, name) for name in names)


def test_its_figures_can_be_drawn_again(old):
    for name in ("transition_omega=0.3", "phase_diagram", "loss_map", "random_starts"):
        assert attnphase.figure("results/old", name).axes[0].has_data()


@pytest.mark.parametrize("device, rule", [("cpu", "training"), ("cuda", "training_gpu")])
def test_its_rule_names_take_resources(old, device, rule):
    rules = ["theory", rule, "baseline", "threshold", "boundary", "limit", "picture"]
    rules += ["stability", "curve", "table", "figures", "report"]
    settings = ["study=new", "alpha=3", "omega=0.2", "sigma=1", "pictures=true", f"device={device}"]
    options = [f"{name}:mem_mb={4000 + k}" for k, name in enumerate(rules)]
    command = [*SNAKEMAKE, "-n", "--config", *settings, "--set-resources", *options]
    printed = subprocess.check_output(command, text=True)
    found = re.findall(r"rule (\w+):\n(?:    .*\n)*?    resources: .*?mem_mb=(\d+)", printed)
    assert set(found) == {(name, str(4000 + k)) for k, name in enumerate(rules)}


def test_a_seed_means_the_same_data():
    for row in STORED["training"].query("alpha == 2").itertuples():
        student = attnphase.train(2, 0.3, row.init, row.seed, dim=100)
        assert student.train_loss == pytest.approx(row.train_loss, rel=1e-4)
        assert student.test_error == pytest.approx(row.test_error, rel=1e-3)


def test_its_api_examples_run(old):
    (old.folder / "results" / "old").rename(old.folder / "results" / "default")
    examples = re.findall(r"```python\n(.*?)```", (RELEASED / "api.md").read_text(), re.S)
    assert len(examples) == 5
    scope = {}
    for example in examples:
        exec(example, scope)  # each asserts what it shows
