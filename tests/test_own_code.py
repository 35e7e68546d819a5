"""A cell is computed from the bytes that its path names, whatever the process did before."""

import os
import pickle
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import torch

import attnphase
from attnphase.study.cells import store
from attnphase.study.inputs import functions
from helpers import TABLE

pytestmark = pytest.mark.usefixtures("here")
C = {"alpha": 2, "omega": 0.3, "dim": 30, "init": "semantic", "seeds": 1, "progress": False}
COUNTING = {"solution": "semantic", "samples": 64, "epochs": 1, "unfreeze_epochs": 1, "seeds": 1}
MINE = "from helper import BETA\n\ndef f(scores):\n    return (BETA * scores).softmax(-1)\n"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def literal(folder, beta):
    write(folder, {f"is{beta}.py": f"def f(s):\n    return ({beta} * s).softmax(-1)"})
    return f"is{beta}.py:f"


def errors(**settings):
    return attnphase.sweep("training", **C | settings).test_error.tolist()


def test_an_edited_helper_gives_the_new_number(here):
    for beta in (1, 3, 1):
        write(here, {"mine.py": MINE, "helper.py": f"BETA = {beta}"})
        found = errors(attention="mine.py:f", results="results")
        assert found == errors(attention=literal(here, beta))
    assert len(list(here.glob("results/cells/**/*.json"))) == 2


@pytest.mark.parametrize(
    "beta",
    [
        "import helper; b = helper.BETA",
        "from . import helper; b = helper.BETA",
        "import deep.inner; b = deep.inner.BETA",
        "from deep import inner; b = inner.BETA",
        "import deep.inner as x; b = x.BETA",
        "import importlib; b = importlib.import_module('helper').BETA",
        "from importlib import import_module; b = import_module('hel' + 'per').BETA",
        "b = __import__('helper').BETA",
    ],
)
def test_a_helper_is_the_one_that_was_read_however_it_is_imported(here, monkeypatch, beta):
    """Even if the import is late, and the notebook has a module of that name."""
    monkeypatch.setitem(sys.modules, "helper", type(sys)("helper"))
    write(here, {"mine.py": f"def f(s):\n    {beta}\n    return b", "broken.py": "("})
    write(
        here, {"deep/inner.py": "from .other import BETA", "deep/other.py": "from helper import *"}
    )
    readings = []
    for value in (1, 2, 3):
        write(here, {"helper.py": f"BETA = {value}"})
        readings.append(functions.read("mine.py:f"))
    assert [reading.value().function(None) for reading in readings] == [1, 2, 3]
    assert len({reading.identity.spelling for reading in readings}) == 3


def test_only_comments_docstrings_and_names_of_files_do_not_count(here):
    texts = [
        "def f(s, help=1): return g(s, help=1)",
        '"""Mine."""\ndef f(s, help=1):  # cold\n    return g(s, help=1)',
        "def f(s, help=1): return g(s, help=2)",
        "def f(s: int, help=1): return g(s, help=1)",
    ]
    write(here, {f"v{k}.py": text for k, text in enumerate(texts)})
    first, same, *others = (functions.read(f"v{k}.py:f").identity.spelling for k in range(4))
    assert first == same and first not in others


def test_a_file_beside_it_hides_no_library(here):
    text = "import random, torch\ndef f(s): return random.Random, torch.Tensor"
    write(here, {"mine.py": text, "random.py": "1/0", "torch.py": "1/0"})
    assert functions.load("mine.py:f").function(None)[1] is torch.Tensor


def test_two_files_have_their_own_helpers(here):
    write(here, {"A/att.py": MINE, "A/helper.py": "BETA = 1"})
    write(here, {"B/att.py": MINE, "B/helper.py": "BETA = 4"})
    one, four = literal(here, 1), literal(here, 4)
    found = errors(attention="A/att.py:f", teacher_attention="B/att.py:f")
    assert found == errors(attention=one, teacher_attention=four)
    found = errors(attention=["A/att.py:f", "B/att.py:f"], batch="attention")
    assert found == errors(attention=[one, four])


@pytest.mark.parametrize("axis, text", [("attention", "mine.py:f"), ("vocabulary", "v.npy")])
def test_an_edit_during_a_job_changes_nothing_and_stops_the_next(here, monkeypatch, axis, text):
    def restore():
        write(here, {"mine.py": MINE, "helper.py": "BETA = 1"})
        np.save("v.npy", np.load(TABLE).astype(np.float32))

    def spoiling(*arguments, write=store.write):
        write(*arguments)
        (here / "helper.py").write_text("BETA = 5")
        np.load("v.npy", "r+")[:, :9] *= 5  # in place

    restore()
    settings = {axis: text, "seeds": 3}
    expected = errors(**settings)
    monkeypatch.setattr(store, "write", spoiling)
    assert errors(**settings, batch="seed") == expected
    restore()
    with pytest.raises(attnphase.InputError, match="changed after this job was planned"):
        errors(**settings)


def test_a_student_keeps_its_attention_through_an_edit_and_a_pickle(here):
    write(here, {"mine.py": MINE, "helper.py": "BETA = 2"})
    own = {"attention": "mine.py:f", "teacher_attention": "mine.py:f"}
    student = attnphase.train(2, 0.3, "semantic", dim=20, **own)
    (here / "student").write_bytes(pickle.dumps(student))
    (here / "helper.py").unlink()
    code = (
        "import pickle, torch; s = pickle.load(open('student', 'rb')); "
        "print(s.module.risk(*map(torch.tensor, s.data[:2]), 0.01).item() / 20)"
    )
    loss = float(subprocess.check_output([sys.executable, "-c", code]))
    assert loss == pytest.approx(student.train_loss, rel=1e-4)


def torch_state():
    return (
        torch.get_default_dtype(),
        torch.get_default_device(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_float32_matmul_precision(),
        torch.get_num_threads(),
        torch.get_rng_state().tolist(),
        np.geterr(),
    )


def with_odd_settings(stack):
    stack.callback(torch.set_default_dtype, torch.float32)
    stack.callback(torch.set_float32_matmul_precision, "highest")
    stack.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_default_dtype(torch.float64)
    torch.set_float32_matmul_precision("medium")
    torch.set_num_threads(2)
    for mode in (torch.inference_mode(), torch.autocast("cpu"), torch.device("meta")):
        stack.enter_context(mode)
    stack.enter_context(np.errstate(all="raise"))


def test_torchs_settings_change_no_number_and_are_left_as_they_were(here):
    """This file sets one too, and draws a random number as it loads."""
    lines = [
        "import torch",
        "MIX = torch.eye(2) + 0.1 * torch.rand(2, 2)",
        "torch.set_default_dtype(torch.float64)",
        "def f(s):",
        "    assert torch.get_float32_matmul_precision() == 'highest'",
        "    return (s @ MIX.to(s.dtype)).softmax(-1)",
    ]

    def results(name):
        write(here, {name: "\n".join(lines)})
        before, own = torch_state(), {"attention": f"{name}:f"}
        found = [
            attnphase.sweep("histogram", progress=False, **COUNTING).iloc[0].tolist(),
            attnphase.train(2, 0.3, "semantic", dim=20, **own).test_error,
            attnphase.solve(
                20, 0.3, "semantic", teacher_attention=f"{name}:f", ridge=99
            ).test_error,
            errors(**own),
        ]
        assert torch_state() == before
        return found

    expected = results("first.py")
    with ExitStack() as stack:
        with_odd_settings(stack)
        assert results("second.py") == expected


def test_an_edit_to_attnphase_under_a_running_process_is_refused(project):
    source = project.own_source()
    code = (
        "import attnphase, pathlib\n"
        f"p = pathlib.Path({str(source / 'training/train.py')!r})\n"
        "p.write_text(p.read_text().replace('losses[k] / data.d', 'losses[k]'))\n"
        f"attnphase.sweep('training', results='results', **{C})"
    )
    env = os.environ | {"PYTHONPATH": str(source.parent)}
    done = subprocess.run(
        [sys.executable, "-c", code], env=env, cwd=project.folder, capture_output=True, text=True
    )
    assert "training/train.py has changed since" in done.stderr and not project.cells()


def test_workers_follow_the_caller_out_of_a_deleted_folder(here, monkeypatch):
    (here / "first").mkdir()
    monkeypatch.chdir(here / "first")
    errors(cores=2, seeds=2)
    monkeypatch.chdir(here)
    (here / "first").rmdir()
    np.save("v.npy", np.load(TABLE))
    assert errors(cores=2, seeds=2, vocabulary="v.npy") == errors(seeds=2, vocabulary="v.npy")


def test_results_may_be_at_home_and_must_be_writable(here, monkeypatch):
    monkeypatch.setenv("HOME", str(here / "home"))
    errors(results="~/x")
    assert [path.name for path in here.iterdir()] == ["home"] and (here / "home/x/cells").is_dir()
    with pytest.raises(attnphase.InputError, match="cannot write /proc/results"):
        errors(results="/proc/results")  # read-only even for root


@pytest.mark.slow
def test_a_study_shows_its_code_and_runs_elsewhere_on_its_copy(project, tmp_path):
    write(project.folder, {"mine.py": MINE, "helper.py": "BETA = 2  # <b>β</b>"})
    config = {"study": "s", "alpha": 2, "omega": 0.3, "dim": 30, "seeds": 1, "init": "semantic"}
    config |= {"attention": "mine.py:f", "heads": 3, "tied": False, "boundaries": False}
    project.run(config=config | {"batch": "branch", "figures": "curvature"})  # no theory is solved
    html = (project.folder / "results/s/report.html").read_text()
    assert "(BETA * scores)" in html and "# &lt;b&gt;β" in html
    assert "f(x) = mean over the heads of attention(z<sub>query</sub>" in html

    other = type(project)(tmp_path / "other")
    (project.folder / "results" / "s").rename(other.folder / "sent")
    command = other.command("results/s/training.csv")
    command[command.index("--configfile") + 1] = str(other.folder / "sent" / "config.yaml")
    subprocess.run(command, check=True, capture_output=True)
    pd.testing.assert_frame_equal(other.table(), other.table("sent/training.csv"))
