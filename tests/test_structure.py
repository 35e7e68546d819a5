import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from attnphase import cli
from attnphase.catalog.figures import FIGURES
from attnphase.catalog.tables import TABLES
from attnphase.report.glossary import glossary
from helpers import ROOT

PACKAGE = ROOT / "scripts" / "attnphase"
MATHEMATICS = ["compiler", "model", "models", "theory", "training", "thresholds", "bayes", "family"]
MATHEMATICS += ["optimizers", "dynamics"]
# Each part imports only from those before it.
ORDER = [
    "errors",
    "progress",
    "waiting",
    "pinned",
    *MATHEMATICS,
    "extensive",
    "histogram",
    "files",
    "inputs",
    "catalog",
    "cells",
    "config",
    "study",
    "tables",
    "figures",
    "report",
    "jobs",
    "api",
    "cli",
]


def test_imports_run_one_way():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if (
                part != "__init__"
                and "A released name of" not in path.read_text()
                and isinstance(node, ast.ImportFrom)
                and node.module.startswith("attnphase.")
            ):
                assert ORDER.index(node.module.split(".")[1]) <= ORDER.index(part), path


def test_the_solvable_model_does_not_import_the_histogram_task():
    for part in MATHEMATICS:
        assert not any("histogram" in path.read_text() for path in (PACKAGE / part).rglob("*.py"))


@pytest.mark.parametrize("part", ["theory", "training", "thresholds", "optimizers", "dynamics"])
def test_the_solver_the_trainer_and_the_search_know_no_softmax(part):
    for path in (PACKAGE / part).rglob("*.py"):
        assert not re.search("softmax|semantic|positional|omega", path.read_text()), path


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / link if link else page
            assert target.exists(), f"{page.name}: {link}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]
            assert not anchor or anchor in slugs, f"{page.name}: {link}#{anchor}"


@pytest.mark.xdist_group("miniature")
def test_the_docs_examples_run(finished, monkeypatch):
    (finished.folder / "results" / "mini").rename(finished.folder / "results" / "default")
    monkeypatch.chdir(finished.folder)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text(), re.S)
    assert len(examples) == 6
    scope = {}
    for example in examples:
        exec(example, scope)  # each asserts what it shows


def run_page(name, folder):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / name).read_text(), re.S)
    script = [text if kind == "bash" else f"python - <<'END'\n{text}END" for kind, text in blocks]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", "\n".join(script)], cwd=folder, env=env, check=True)


@pytest.mark.slow
def test_the_page_on_ones_own_model_runs(tmp_path):
    run_page("own_model.md", tmp_path)
    changes = pd.read_csv(tmp_path / "pairs/results/pairs/transitions.csv")
    onsets = changes[changes.branch_above == "teacher"]
    assert onsets.flip.tolist() == [0, 0.1, 0.2] and onsets.alpha.diff().min() > 0.1
    assert set(onsets.transition) == {"continuous"}  # where the Hessian at W = 0 turns negative
    drawn = (tmp_path / "pairs/results/pairs/figures/phase_diagram_flip.csv").read_text()
    assert "training, ends teacher" in drawn and "training, ends none" in drawn


@pytest.mark.slow
def test_the_tutorial_runs(tmp_path):
    run_page("tutorial.md", tmp_path)
    assert (tmp_path / "ridge-study" / "thresholds.pdf").read_bytes().startswith(b"%PDF")
    drawn = (tmp_path / "ridge-study/results/question/figures/thresholds_ridge.csv").read_text()
    assert "measured" in drawn
    drawn = pd.read_csv(tmp_path / "ridge-study/results/largest/figures/transition.csv")
    assert set(drawn.y_axis) == {"test error"}
    lines = [drawn[drawn.series.str.contains(x)] for x in ("global", "random start", "Bayes")]
    theory, trained, bayes = (np.interp(2, line.x, line.y) for line in lines)
    assert trained == pytest.approx(theory, rel=0.05) and 1.7 < theory / bayes < 2


def test_the_readmes_model_is_the_tutorials():
    (model,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert model in (ROOT / "docs" / "tutorial.md").read_text()


def test_the_manual_has_every_symbol_figure_and_table():
    manual = {page.stem: page.read_text() for page in ROOT.glob("docs/*.md")}
    assert all(f"| {k} | {text} |" in manual["glossary"] for k, text in glossary().items())
    assert all(f"`{name}`" in manual["figures"] for name in FIGURES)
    assert all(
        f"`{name}`" in manual["outputs"] + manual["histogram"] + manual["extensive"]
        for name in TABLES
    )


def test_init_overwrites_nothing(tmp_path, capsys):
    (tmp_path / "config.yaml").write_text("mine")
    cli.main(["init", str(tmp_path)])
    assert (tmp_path / "config.yaml").read_text() == "mine" and "kept" in capsys.readouterr().out
    assert (tmp_path / "Snakefile").exists() and (tmp_path / "profiles/slurm/config.yaml").exists()
