import inspect

import numpy as np
import pandas as pd
import pytest
import torch

import attnphase
from helpers import MINIATURE

shared = pytest.mark.xdist_group("miniature")
SETTINGS = {key: MINIATURE[key] for key in ("alpha", "omega", "dim", "seeds", "init")}


def stored(project):
    return attnphase.load_study(project.folder / "results" / "mini")


def test_all_that_is_public_is_importable_and_has_a_docstring():
    assert {"sweep", "figure", "Student", "TeacherModule", "Threshold"} <= set(dir(attnphase))
    for name in set(dir(attnphase)) - {"__version__"}:
        assert not inspect.getdoc(getattr(attnphase, name)).startswith(f"{name}("), name


@shared
@pytest.mark.parametrize("table, cores", [("theory", 1), ("thresholds_measured.csv", 2)])
def test_a_sweep_gives_the_workflows_table(miniature, table, cores, capsys):
    swept = attnphase.sweep(table, cores=cores, **SETTINGS | {"alpha": np.array([2, 0.5])})
    pd.testing.assert_frame_equal(swept, stored(miniature)[table.removesuffix(".csv")], rtol=1e-4)
    assert "100%" in capsys.readouterr().err


@shared
def test_a_sweep_reuses_a_projects_cells(finished):
    before = finished.cells()
    table = attnphase.sweep(
        "thresholds", omega=0.3, boundaries=False, results=finished.folder / "results"
    )
    assert table.transition.tolist() == ["jump"] and finished.cells() == before


@pytest.mark.parametrize(
    "table, settings, words",
    [
        ("treshold", {}, "did you mean thresholds"),
        ("training", {"seeds": 0}, "give no training.csv"),
        ("theory", {"cores": 0}, "cores = 0"),
    ],
)
def test_a_bad_sweep_is_refused(table, settings, words):
    with pytest.raises(attnphase.InputError, match=words):
        attnphase.sweep(table, **settings)


@shared
def test_a_row_is_that_of_its_table(miniature):
    results = {
        "theory": (attnphase.solve(2, 0.3, "global"), "alpha == 2 and is_global"),
        "training": (attnphase.train(2, 0.3, "semantic", dim=200), "init == 'semantic'"),
        "baseline": (attnphase.fit_baseline(2, 0.3, dim=200), "seed == 0"),
    }
    for name, (result, which) in results.items():
        row = (
            stored(miniature)[name]
            .query(f"alpha == 2 and {which}")
            .iloc[0]
            .drop("gradient", errors="ignore")
        )
        own = pd.Series({key: result.row[key] for key in row.index}, name=row.name)
        pd.testing.assert_series_equal(own.dropna(), row.dropna(), rtol=1e-3)
        assert len(repr(result)) < 200 and "test_error=0.00" in repr(result)


@pytest.mark.slow
def test_the_ends_of_the_branches():
    found = attnphase.locate_thresholds(0.3)
    assert "alpha_c=1.25" in repr(found) and " ± " in repr(found.alpha_l)
    assert found.alpha_semantic_onset.value == pytest.approx(0.72, abs=0.01)
    assert found.alpha_positional_end.by == "unstable"


def test_a_student_gives_its_data_its_teacher_and_its_module():
    member = {"heads": 2, "causal": True, "teacher_sharpness": 2, "token_law": "uniform"}
    student = attnphase.train(3, 0.3, "mixed", dim=40, **member)
    x, y, _ = map(torch.tensor, student.data)
    np.testing.assert_allclose(student.teacher(x), y, atol=1e-5)
    assert student.module.risk(x, y, 0.01).item() / 40 == pytest.approx(
        student.train_loss, rel=1e-4
    )


def test_a_minimum_is_followed_with_its_teacher_and_its_sentences():
    first = attnphase.train(4, 0.3, "semantic", seed=2, dim=100)
    more = attnphase.train(9, 0.3, first)
    fewer = attnphase.train(3, 0.3, more)
    assert more.mechanism == fewer.mechanism == "semantic" and more.row["init"] == "given"
    np.testing.assert_array_equal(more.data.x[:400], first.data.x)
    np.testing.assert_array_equal(fewer.data.y, first.data.y[:300])
    again = attnphase.train(4, 0.3, torch.tensor(first.Q), seed=2, dim=100)
    assert again.train_loss == pytest.approx(first.train_loss, rel=1e-4)
    with pytest.raises(attnphase.InputError, match=r"need \(100, 2\)"):
        attnphase.train(4, 0.3, first, heads=2)


def test_a_followed_student_keeps_its_model():
    first = attnphase.train(4, 0.3, "semantic", d=30, causal=True, ridge=0.02)
    row = attnphase.train(5, 0.3, first, ridge=0.01).row
    assert (row["dim"], row["causal"], row["ridge"]) == (30, True, 0.01)
    with pytest.raises(attnphase.InputError, match=r"seed = 5, but .* its own seed, 0"):
        attnphase.train(5, 0.3, first, seed=5)
