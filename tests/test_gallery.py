"""The gallery's entries against their sources, and as the start of a project."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import attnphase
from attnphase import cli
from attnphase.study.config.layers import read_file
from attnphase.study.config.schema import validate
from helpers import ROOT

NUMBERS = runpy.run_path(str(ROOT / "benchmarks" / "published.py"))["NUMBERS"]
QUICK = ("sensing", "double_descent")


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in NUMBERS]
)
def test_an_entry_has_its_published_numbers(name):
    """Within twice the 95% interval, since there are forty, and half of the source's last digit."""
    numbers = list(NUMBERS[name]())
    assert numbers
    for x in numbers:
        theirs = x.instead or x.theirs
        digit = 0.5 * 10.0 ** -max(3, len(str(theirs).partition(".")[2]))
        assert abs(x.ours - theirs) <= 2 * x.error + x.slack + digit, x
        assert x.error <= max(0.03 * abs(theirs), 1.5 * x.slack), x


def test_each_entry_has_numbers_a_figure_and_a_place_in_the_manual():
    page = (ROOT / "docs" / "gallery.md").read_text()
    assert {path.stem for path in cli.GALLERY.glob("*.yaml")} == set(NUMBERS)
    assert all(f"`{name}`" in page and f"figures/gallery/{name}.png" in page for name in NUMBERS)


@pytest.mark.parametrize("name", NUMBERS)
def test_init_copies_an_entry_with_its_model(name, tmp_path, monkeypatch):
    cli.main(["init", str(tmp_path), "--from", name])
    monkeypatch.chdir(tmp_path)
    config = read_file(Path("config.yaml"))
    file, _, own = config["model"].partition(":")
    assert f"class {own}(" in (tmp_path / file).read_text() and "/" not in file
    assert validate(config)["study"] == name


def test_init_lists_the_entries_for_a_wrong_name(tmp_path, capsys):
    with pytest.raises(SystemExit):
        cli.main(["init", str(tmp_path / "new"), "--from", "laso"])
    assert "lasso" in capsys.readouterr().err and not (tmp_path / "new").exists()


@pytest.mark.slow
def test_a_copied_entry_runs_and_follows_an_edit(tmp_path):
    cli.main(["init", str(tmp_path), "--from", "double_descent"])
    model = tmp_path / "double_descent.py"
    model.write_text(model.read_text().replace("noise: float = 0.5", "noise: float = 1.0"))
    snakemake = [
        sys.executable,
        "-m",
        "snakemake",
        "--cores",
        "2",
        "--config",
        "alpha=2",
        "seeds=2",
    ]
    subprocess.run(snakemake, cwd=tmp_path, check=True, capture_output=True)
    study = attnphase.load_study(tmp_path / "results" / "double_descent")
    assert study["theory"].test_error.tolist() == pytest.approx([1], rel=0.01)
    assert study["training"].test_error.tolist() == pytest.approx([1, 1], rel=0.2)
