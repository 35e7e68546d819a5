"""Rerunning only what is stale, and losing nothing, through real Snakemake."""

import os
import shutil
import signal
import subprocess
import time
from collections import Counter

import pandas as pd
import psutil
import pytest

from helpers import MINIATURE, TINY, TRAINING, Project

BASELINE, THEORY = "results/s/baseline.csv", "results/s/theory.csv"
ONE = TINY | {"seeds": 1, "init": "semantic"}


def kinds(cells):
    return Counter(cell.split("/cells/")[1].split("/")[0] for cell in cells)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_new_values_run_only_their_cells_and_removed_ones_leave(project):
    assert len(project.computed(TRAINING, config=ONE)) == 1
    grown = ONE
    for key, values, new in (("seeds", [0, 7], 1), ("alpha", [1, 2], 2), ("omega", [0.3, 0.4], 4)):
        grown = grown | {key: values}
        assert len(project.computed(TRAINING, config=grown)) == new
    assert len(project.table()) == 8
    assert project.computed(TRAINING, config=ONE) == [] and len(project.table()) == 1


def test_batches_keep_the_files_the_numbers_and_finished_cells(project, tmp_path):
    project.run(TRAINING)
    batched = TINY | {"batch": ["omega", "init"]}
    assert project.computed(TRAINING, config=batched) == []
    assert "Nothing to be done" in project.last.stderr
    more = batched | {"omega": [0.3, 0.4]}
    assert [("omega=0.4" in c) for c in project.computed(TRAINING, config=more)] == [True] * 4
    assert len(project.computed(TRAINING, config=more | {"seeds": 3})) == 4
    assert [line.split() for line in project.last.stderr.splitlines()].count(["training", "1"]) == 1
    assert project.computed(TRAINING, config=more | {"batch": []}) == []

    fresh = Project(tmp_path / "fresh")
    fresh.run(TRAINING, config=more | {"batch": ["omega", "init", "seed", "alpha", "mixing"]})
    assert len(fresh.cells()) == 8
    columns = ["omega", "seed", "init", "mechanism", "train_loss", "test_error"]
    pd.testing.assert_frame_equal(
        fresh.table()[columns], project.table()[columns], rtol=1e-4, atol=0
    )


def test_ridge_reruns_what_depends_on_it_and_studies_share(project):
    targets, config = (TRAINING, BASELINE, THEORY), ONE | {"batch": "branch"}
    project.run(*targets, config=config)
    first, untouched = project.table(), (project.folder / BASELINE).stat().st_mtime_ns
    assert kinds(project.computed(*targets, config=config | {"ridge": 0.02})) == {
        "training": 1,
        "theory": 3,
    }
    assert (project.folder / BASELINE).stat().st_mtime_ns == untouched
    assert project.computed(*targets, config=config) == []
    pd.testing.assert_frame_equal(project.table(), first)
    assert project.computed("results/b/training.csv", config=config | {"study": "b"}) == []


def test_code_edits_rerun_their_own_cells(project):
    source = project.own_source()
    targets, config = (TRAINING, BASELINE, THEORY), ONE | {"batch": "branch"}
    project.run(*targets, config=config)
    edit(source / "training/flow.py", "Gradient flow", "The gradient flow")
    edit(source / "theory/solve.py", "# Nodes are added", "\n# More nodes are added")
    edit(source / "figures/style.py", "#0072B2", "#0072B3")
    (source / "model/task.py").touch()
    assert project.computed(*targets, config=config) == []
    edit(source / "training/flow.py", "TOLERANCE = 5e-3", "TOLERANCE = 4e-3")
    assert kinds(project.computed(*targets, config=config)) == {"training": 1}
    edit(source / "theory/solve.py", "RESIDUAL = 2e-3", "RESIDUAL = 1e-3")
    assert kinds(project.computed(*targets, config=config)) == {"theory": 3}


@pytest.mark.xdist_group("miniature")
def test_a_figure_edit_redraws_and_recomputes_no_cell(finished):
    edit(finished.own_source() / "figures/transition.py", "Lines are theory", "Curves are theory")
    assert finished.computed(config=MINIATURE | {"figures": "transition"}) == []
    assert "Curves are theory" in (finished.folder / "results/mini/report.html").read_text()


@pytest.mark.parametrize("batch, after", [([], 1), (["init", "seed"], 3)])
def test_a_killed_run_carries_on(project, tmp_path, batch, after):
    config = TINY | {"alpha": [1, 2], "batch": batch, "optimizer": "gd"}
    process = subprocess.Popen(project.command(TRAINING, config=config), stderr=subprocess.DEVNULL)
    while len(project.cells()) < after - 1 or not list(
        project.folder.glob("results/logs/training")
    ):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGSTOP)
    for pid in [
        *(p.pid for p in psutil.Process(process.pid).children(recursive=True)),
        process.pid,
    ]:
        os.kill(pid, signal.SIGKILL)
    process.wait()
    assert not (project.folder / TRAINING).exists()
    project.run("--unlock", config=config)
    project.run(TRAINING, config=config)
    clean = Project(tmp_path / "clean")
    clean.run(TRAINING, config=config)
    pd.testing.assert_frame_equal(project.table(), clean.table())


def test_a_damaged_cell_is_named_and_mended(project):
    project.run(TRAINING, config=ONE)
    before, (cell,) = project.table(), project.cells()
    cell.write_text(cell.read_text()[:50])
    message = project.run(TRAINING, config=ONE, check=False).stderr
    assert f"rm {cell.relative_to(project.folder)}" in message
    cell.unlink()
    project.run(TRAINING, config=ONE)
    pd.testing.assert_frame_equal(project.table(), before)


def test_without_snakemakes_records_no_table_is_stale(project):
    source = project.own_source()
    for ridge in (0.01, 0.02):
        project.run(TRAINING, config=ONE | {"ridge": ridge})
    shutil.rmtree(project.folder / ".snakemake")
    assert project.computed(TRAINING, config=ONE) == [] and project.table().ridge.tolist() == [0.01]
    before = project.table().train_loss[0]
    shutil.rmtree(project.folder / ".snakemake")
    edit(source / "training/train.py", "losses[k] / data.d", "2 * losses[k] / data.d")
    project.run(TRAINING, config=ONE)
    assert project.table().train_loss[0] == pytest.approx(2 * before)


def test_an_edit_to_the_config_during_a_run_changes_nothing(project):
    process = subprocess.Popen(project.command(TRAINING), stderr=subprocess.DEVNULL)
    while not (project.folder / "results").exists() and process.poll() is None:
        time.sleep(0.01)
    project.command(config=TINY | {"ridge": 0.5, "seeds": 1})
    assert process.wait() == 0 and project.table().ridge.tolist() == [0.01] * 4
