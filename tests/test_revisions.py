"""A cell's identity follows its mathematics."""

import json
import os
import subprocess
import sys

import pytest

import reference
from attnphase.cells import revisions
from helpers import edit

STORED = json.loads(reference.STORED.read_bytes())
SLOW = (
    "boundary",
    "stability",
    "limit",
    "curve",
    "transition",
    "theory, tokens",
    "theory, a weak overlap",
    "theory, four tokens",
    "theory, mixing",
    "theory, student_rank",
    "theory, teacher_rank",
    "theory, tied",
    "theory, heads",
    "theory, attention",
    "theory, teacher_attention",
    "theory, causal",
    "theory, token_correlation",
)


def test_the_record_is_current():
    recorded = json.loads(revisions.RECORD.read_bytes())
    sources = {name: revisions.source(name) for name in revisions.MODULES}
    assert {name: entry["source"] for name, entry in recorded.items()} == sources, "make revisions"
    assert STORED.keys() == reference.cases().keys(), "make revisions"


@pytest.mark.parametrize(
    "label", [pytest.param(x, marks=[pytest.mark.slow] if x in SLOW else []) for x in STORED]
)
def test_the_revision_still_gives_its_numbers(label):
    results = reference.compute(*reference.cases()[label])
    assert reference.same(results, STORED[label]), (results, STORED[label])


def renewed(edited, keep=(), new=(), differing=()):
    record = {name: {"revision": "old", "source": "then"} for name in revisions.MODULES}
    sources = {name: "now" if name in edited else "then" for name in record}
    decided = reference.decide(record, sources, set(keep), set(new), set(differing))
    return {name for name, entry in decided.items() if entry["revision"] != "old"}


def test_a_revision_is_kept_only_by_name_and_with_the_same_numbers():
    theory = {"theory", "threshold", "boundary", "stability", "limit", "curve", "transition"}
    theory |= {"tuning"}
    assert (
        renewed(theory) == renewed(theory, new=["theory"]) == renewed([], new=["theory"]) == theory
    )
    assert renewed(theory, keep=["limit"]) == theory - {"limit"}
    for doubt in ({"new": ["theory"]}, {"differing": reference.users("theory", reference.BASE)}):
        with pytest.raises(SystemExit, match="stability: the numbers have changed"):
            renewed(theory, keep=["stability"], **doubt)


def test_the_reference_cells_see_errors_curvatures_and_trajectories():
    for label, key in [("theory", "q_err"), ("training, curvature", "curvature")]:
        cell = STORED[label][0]
        assert not reference.same(cell | {key: 2 * cell[key]}, cell)
    assert len(STORED["training, losses on the way"][0]["trajectory"]["theta"]) > 2


def changed(source):
    """The names whose revision differs in an edited copy of the package."""
    code = "import json, attnphase.cells.revisions as r; print(json.dumps(r.current()))"
    env = os.environ | {"PYTHONPATH": str(source.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=env))


@pytest.mark.parametrize(
    "statement, file",
    [
        ("from . import extra", "attnphase/jobs/extra.py"),
        ("from ..model.deep.extra import X", "attnphase/model/deep/extra.py"),
        ("import attnphase.model.deep", "attnphase/model/deep/__init__.py"),
        ("import attnphase.model.deep.extra", "attnphase/model/deep/__init__.py"),
        ("def f():\n    from attnphase import extra", "attnphase/extra.py"),
        ("import importlib\nimportlib.import_module('attnphase.extra')", "attnphase/extra.py"),
        ("import extra", "extra.py"),
    ],
)
def test_an_edit_counts_however_it_is_imported(project, statement, file):
    source = project.own_source()
    with (source / "jobs" / "baseline.py").open("a") as fit:
        fit.write(statement)
    path, found = source.parent / file, []
    path.parent.mkdir(exist_ok=True)
    for value in (1, 2):
        path.write_text(f"X = {value}")
        found.append(changed(source))
    assert {name for name in found[0] if found[0][name] != found[1][name]} == {"baseline"}


def test_an_edit_reaches_only_what_depends_on_it(project):
    source, before = project.own_source(), revisions.current()
    edit(source / "family/attention.py", "dS: Tensor) -> Tensor", "dS: object) -> object")
    edit(source / "optimizers/gd.py", "how many steps", "the number of steps")
    edit(source / "catalog/axes.py", "the columns of Q*", "r*, the columns of Q*")
    (source.parent / "draft.py").write_text("(")
    assert changed(source) == before
    edit(source / "optimizers/adam.py", "1e-8", "1e-7")
    assert {name for name, code in changed(source).items() if code != before[name]} == {"adam"}
