"""A threshold whose error bar exceeds a tenth of its value is marked wherever it is shown."""

import shutil

import pandas as pd
import pytest
from matplotlib.text import Text

import attnphase
from attnphase.results.report.solvable import answer
from attnphase.results.tables.doubts import advice
from attnphase.results.tables.text import latex
from attnphase.theory.thresholds.changes import Transition
from attnphase.theory.thresholds.threshold import Threshold
from helpers import RELEASES, tables_of

pytestmark = pytest.mark.filterwarnings("ignore:Some tables")
WIDE = Threshold("continuous", 1.25, 0.2)


def with_columns(tmp_path, commit, study, table, columns):
    """Copy a stored study, and overwrite these columns of one of its tables."""
    folder = shutil.copytree(RELEASES / commit / "results" / study, tmp_path / study)
    pd.read_csv(folder / table).assign(**columns).to_csv(folder / table, index=False)
    return folder


def words_in(folder, name):
    texts = attnphase.figure(folder, name).findobj(Text)
    return " ".join(" ".join(x.get_text() for x in texts).split())


def test_it_keeps_its_value_and_loses_its_kind():
    assert Threshold("continuous", 1.25, 0.1).status == "continuous"
    assert repr(WIDE) == "1.2 ± 0.2 (not converged)"
    row = Transition(WIDE, "none", "t").columns()
    assert (row["status"], row["transition"], row["alpha"]) == ("not_converged", None, 1.25)
    assert "10%" in row["reason"]


def test_alpha_c_is_marked_in_the_text_and_in_the_figures(tmp_path):
    columns = WIDE.columns("alpha_c") | {"transition": None}
    folder = with_columns(tmp_path, "67c15e2", "old", "thresholds.csv", columns)
    tables = tables_of(folder)
    assert "(not converged)" in latex(tables["thresholds"], tables.model)
    assert "(not converged)" in "".join(answer(tables)[0])
    assert any("thresholds.csv did not converge" in line for line in advice(tables))
    assert "not converged" in words_in(folder, "transition_omega=0.3")
    for name in "phase_diagram", "loss_map":
        assert "a threshold did not converge" in words_in(folder, name)


def test_a_transition_is_marked_too(tmp_path):
    columns = Transition(WIDE, "none", "teacher").columns()
    folder = with_columns(tmp_path, "0c9cb6d", "old", "transitions.csv", columns)
    assert "not converged" in words_in(folder, "phase_diagram_noise")
    assert any("transitions.csv did not converge" in line for line in advice(tables_of(folder)))
