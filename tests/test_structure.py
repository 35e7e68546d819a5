import ast
import re

import pytest

from attnphase import cli
from helpers import ROOT

PACKAGE = ROOT / "scripts" / "attnphase"
MATHEMATICS = ["model", "theory", "training", "baseline", "thresholds"]
# Each part imports only from those before it.
ORDER = [
    "errors",
    *MATHEMATICS,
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
                and isinstance(node, ast.ImportFrom)
                and node.module.startswith("attnphase.")
            ):
                assert ORDER.index(node.module.split(".")[1]) <= ORDER.index(part), path


def test_the_solvable_model_does_not_import_the_histogram_task():
    for part in MATHEMATICS:
        assert not any("histogram" in path.read_text() for path in (PACKAGE / part).rglob("*.py"))


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


@pytest.mark.xdist_group("miniature")
def test_the_docs_examples_run(finished, monkeypatch):
    (finished.folder / "results" / "mini").rename(finished.folder / "results" / "default")
    monkeypatch.chdir(finished.folder)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text(), re.S)
    assert len(examples) == 5
    scope = {}
    for example in examples:
        exec(example, scope)  # each asserts what it shows


def test_init_overwrites_nothing(tmp_path, capsys):
    (tmp_path / "config.yaml").write_text("mine")
    cli.main(["init", str(tmp_path)])
    assert (tmp_path / "config.yaml").read_text() == "mine" and "kept" in capsys.readouterr().out
    assert (tmp_path / "Snakefile").exists() and (tmp_path / "profiles/slurm/config.yaml").exists()
