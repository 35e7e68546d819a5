"""The axes. Their order is that of the names and titles of figures."""

from attnphase.catalog.axis import Axis, BranchAxis, MatrixAxis, MethodAxis, Part
from attnphase.catalog.keys import Section
from attnphase.catalog.optimizers import OPTIMIZERS
from attnphase.catalog.values import MATRICES, SEEDS, name, several, whole, within
from attnphase.model.data import SAMPLINGS
from attnphase.model.task import Task
from attnphase.theory.branches import OVERLAPS
from attnphase.training.starts import INITS

MAX_RANK = 3

_DECLARED = [
    Axis(
        "alpha",
        Part.NAMED,
        several(within(1e-6, 1e6)),
        default="linspace(0.25, 2, 8)",
        example=3,
        help="sentences per dimension, n/d; the thresholds do not depend on this grid",
        symbol="α",
        tex=r"$\alpha$",
        headline=True,
    ),
    Axis(
        "omega",
        Part.TEACHER,
        several(within(0, 1)),
        default=[0.1, 0.2, 0.3, 0.4],
        example=0.2,
        help="from 0, a purely semantic teacher, to 1, a purely positional one",
        symbol="ω",
        tex=r"$\omega$",
        headline=True,
    ),
    Axis(
        "dim",
        Part.SAMPLE,
        several(whole(2, 10**7), rounded=True),
        default=1000,
        example=60,
        help="the dimension of a token; above a few thousand, use lazy sampling",
        symbol="d",
        tex="$d$",
        headline=True,
        section=Section.TRAINING,
    ),
    Axis(
        "sigma",
        Part.TEACHER,
        several(within(0.01, 10)),
        default=Task.sigma,
        example=0.7,
        help="the standard deviation of a token's entries; tested from 0.3 to 1",
        symbol="σ",
        tex=r"$\sigma$",
        headline=True,
    ),
    Axis(
        "ridge",
        Part.STUDENT,
        several(within(1e-6, 1e6)),
        default=Task.ridge,
        example=0.02,
        help="λ, the weight of the ridge penalty; tested from 0.001 to 0.1",
        symbol="λ",
        tex=r"$\lambda$",
        headline=True,
        aliases=("lambda",),
    ),
    MatrixAxis(
        "mixing",
        Part.TEACHER,
        MATRICES,
        default=Task.mixing,
        example=[[0.5, 0.3, 0.2], [0.2, 0.5, 0.3], [0.3, 0.2, 0.5]],
        help="A, the teacher's positional attention; its size is the number of tokens",
        symbol="A",
        tex="$A$",
    ),
    Axis(
        "student_rank",
        Part.STUDENT,
        several(whole(1, MAX_RANK)),
        default=Task.student_rank,
        example=2,
        help="the columns of Q; above 1 the theory adds the mixed branch",
        symbol="r",
        tex="$r$",
    ),
    Axis(
        "teacher_rank",
        Part.TEACHER,
        several(whole(1, MAX_RANK)),
        default=Task.teacher_rank,
        example=2,
        help="the columns of Q*",
        symbol="r*",
        tex="$r^*$",
    ),
    Axis(
        "position_strength",
        Part.STUDENT,
        several(within(0.1, 10)),
        default=Task.position_strength,
        example=2,
        help="the norm of each token's positional encoding",
        symbol="γ",
        tex=r"$\gamma$",
    ),
    Axis(
        "seed",
        Part.SAMPLE,
        SEEDS,
        default=4,
        example=[7],
        help="a count n, meaning 0 to n − 1, or a list; error bars need two or more",
        key="seeds",
        section=Section.TRAINING,
    ),
    Axis(
        "init",
        Part.NAMED,
        several(name(*INITS)),
        default=["positional", "semantic"],
        example="random",
        help="where training starts; measured thresholds need positional and semantic",
        section=Section.TRAINING,
    ),
    MethodAxis(
        "method",
        Part.OPTIMIZER,
        several(name(*OPTIMIZERS)),
        default="flow",
        example="adam",
        help="how to train; flow is the paper's descent, in few large steps",
        symbol="optimizer",
        tex="optimizer",
        headline=True,
        key="optimizer",
        section=Section.TRAINING,
    ),
    Axis(
        "sampling",
        Part.SAMPLE,
        several(name(*SAMPLINGS)),
        default="dense",
        example="lazy",
        help="lazy draws tokens on demand, so that time and memory grow as dim, and not dim²",
        section=Section.TRAINING,
    ),
    BranchAxis(
        "branch",
        Part.NAMED,
        name(*OVERLAPS),
        default=None,
        example=None,
        help="which overlaps a fixed point has",
    ),
    Axis(
        "alpha_max",
        Part.NAMED,
        within(0.1, 1000),
        default=20,
        example=1,
        help="where the search for thresholds ends",
        section=Section.REPORT,
    ),
]
AXES = {axis.name: axis for axis in _DECLARED}


def affecting(*parts: Part, but: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The names of the axes that affect any of these parts."""
    return tuple(a.name for a in AXES.values() if a.affects in parts and a.name not in but)
