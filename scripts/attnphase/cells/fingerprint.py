"""A hash of the code that computes each kind of cell.

It covers the syntax trees of the kind's job module and of all the mathematics that this imports.
Comments, docstrings, layout and the version of Python do not enter.
"""

import ast
from functools import cache
from hashlib import sha256

from attnphase.files import PACKAGE

_MATHEMATICS = ("model", "theory", "training", "baseline", "thresholds")
# Message passing uses the theory's inner minimiser. Only its own cells depend on that.
AMP = "training.amp"


@cache
def fingerprint(module: str) -> str:
    """The hash for a module of the package, such as `jobs.theory`."""
    digests, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in digests:
            digests[name], imports = _scan(name)
            waiting += [found for found in imports if found != AMP]
    return sha256(repr(sorted(digests.items())).encode()).hexdigest()[:12]


@cache
def _scan(module: str) -> tuple[str, list[str]]:
    """A module's own digest, and the modules of mathematics that it imports."""
    words: list[str] = []
    imports: list[str] = []

    def visit(node: object) -> None:
        if isinstance(node, list):
            for item in node:
                visit(item)
            words.append("]")
        elif not isinstance(node, ast.AST):
            words.append(repr(node))
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            if isinstance(node, ast.ImportFrom):
                imports.extend(
                    [node.module or "", *(f"{node.module}.{a.name}" for a in node.names)]
                )
            elif isinstance(node, ast.Import):
                imports.extend(alias.name for alias in node.names)
            words.append(type(node).__name__)
            for field in node._fields:
                value = getattr(node, field, None)
                if value is not None and value != []:  # newer Pythons add empty fields
                    words.append(field)
                    visit(value)

    visit(ast.parse((PACKAGE / f"{module.replace('.', '/')}.py").read_bytes()))
    ours = [name.split(".")[1:] for name in imports if name.startswith("attnphase.")]
    wanted = [parts for parts in ours if len(parts) == 2 and parts[0] in (*_MATHEMATICS, "jobs")]
    found = [".".join(p) for p in wanted if (PACKAGE / p[0] / f"{p[1]}.py").is_file()]
    return sha256(" ".join(words).encode()).hexdigest(), found
