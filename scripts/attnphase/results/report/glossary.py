"""The symbols, for the report and for docs/glossary.md."""

from collections.abc import Collection

from attnphase.files import WORKFLOW
from attnphase.study.catalog.axes import AXES

MODEL = {
    "n": "the sentences to learn from",
    "x, y": "a sentence, L tokens of d numbers each, and its label",
    "p": "the positional encodings, one vector for each place in the sentence",
    "Q*, Q": "the teacher's weights, and the student's",
    "R": "the columns of Q: r in each head, or twice that if query and key are untied",
    "m": "the positional overlap: how much of Q lies along p",
    "θ": "the semantic overlap: how much of Q lies along Q*",
    "q": "the squared size of Q",
    "training loss": "the squared error on the training set, with the ridge penalty, over d",
    "test error": "the mean squared error of one entry of y, on a fresh sentence",
    "branch": (
        "a solution of the theory, followed along α. It is positional if it has m alone, semantic "
        "with θ alone, mixed with both, and otherwise neither. In shared, every head has both"
    ),
    "replicon": "a test of the theory's assumption of replica symmetry, which needs it below 1",
    "global minimum": "the branch of lowest training loss",
    "α_c": "where the global minimum first has θ > 0, by a jump or continuously",
    "α_l": "where its test error first falls below the baseline's",
    "semantic onset": "the α at which the semantic branch appears",
    "semantic stable": "the α from which it is a minimum, and no longer a saddle",
    "positional end": "the α at which the positional branch stops being a minimum",
    "ω limit": "the ω past which attention never beats the baseline",
}


def glossary(axes: Collection[str] = AXES) -> dict[str, str]:
    """The symbols of these axes, then the model's own."""
    named = [axis for axis in AXES.values() if axis.name in axes and axis.symbol]
    meanings = {a.symbol: f"`{a.name}`: {a.help.split(';')[0]}" for a in named}
    return meanings | MODEL


def main() -> None:
    """`make docs` writes the page."""
    rows = [f"| {symbol} | {meaning} |" for symbol, meaning in glossary().items()]
    lines = ["# Glossary", "", "| symbol | meaning |", "| --- | --- |", *rows, ""]
    (WORKFLOW / "docs" / "glossary.md").write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
