"""A hash of a module and of all the project's code that it imports, in whatever form.

It covers syntax trees. Comments, docstrings, annotations, help texts, layout and the version of
Python do not enter.
"""

import ast
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import resolve_name
from pathlib import Path

from attnphase.files import IN_CHECKOUT, PACKAGE, write_text

_IGNORED_FIELDS = ("annotation", "returns", "type_comment")
_TYPING = ("typing", "collections.abc", "numpy.typing")


@cache
def fingerprints(modules: tuple[str, ...]) -> dict[str, str]:
    """By module. They are kept until any source file changes: parsing takes a tenth of a job."""
    files = sorted(map(str, (PACKAGE.parent if IN_CHECKOUT else PACKAGE).rglob("*.py")))
    sources = b"".join(Path(file).read_bytes() for file in files)
    key = sha256(repr((modules, files)).encode() + sources).hexdigest()
    kept = PACKAGE / "__pycache__" / "fingerprints.json"
    with suppress(OSError, ValueError, KeyError):
        return dict(json.loads(kept.read_bytes())[key])
    found = {module: fingerprint(module) for module in modules}
    with suppress(OSError):  # a read-only installation
        write_text(kept, json.dumps({key: found}))
    return found


def fingerprint(module: str) -> str:
    """The hash for a module's full name, such as `attnphase.jobs.theory`."""
    return _closure([module], _source)


def file_fingerprint(path: Path) -> str:
    """The hash for a user's file, with the modules beside it that it imports."""
    return _closure(
        ["__main__"], lambda name: path if name == "__main__" else _in(path.parent, name)
    )


def _closure(waiting: list[str], source: Callable[[str], Path | None]) -> str:
    digests, seen = {}, set()
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])  # an import runs the packages above it
        if path := source(name):
            digests[name], imports = _scan(name, path, path.read_bytes())
            waiting += imports
    return sha256(repr(sorted(digests.items())).encode()).hexdigest()[:12]


@cache
def _source(module: str) -> Path | None:
    """The file of a module of the package or, in a checkout, of one beside the package.

    The package's own __init__ holds the version and the API, and no mathematics.
    """
    ours = IN_CHECKOUT or module.partition(".")[0] == PACKAGE.name
    return _in(PACKAGE.parent, module) if ours and module != PACKAGE.name else None


def _in(folder: Path, module: str) -> Path | None:
    parts = module.split(".")
    if not all(part.isidentifier() for part in parts):
        return None
    base = folder.joinpath(*parts)
    return next((p for p in (base / "__init__.py", base.with_suffix(".py")) if p.is_file()), None)


@cache
def _scan(module: str, path: Path, source: bytes) -> tuple[str, list[str]]:
    """A module's own digest, and every name in it that may be a module that it loads."""
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    words: list[str] = []
    imports: list[str] = []

    def visit(node: object) -> None:
        if isinstance(node, list):
            for item in node:
                visit(item)
            words.append("]")
        elif not isinstance(node, ast.AST):
            words.append(repr(node))
        elif not _is_inert(node):
            imports.extend(_imported(node, package))
            words.append(type(node).__name__)
            for field in node._fields:
                value = getattr(node, field, None)
                # Newer Pythons add empty fields.
                if value is not None and value != [] and field not in _IGNORED_FIELDS:
                    words.append(field)
                    visit(value)

    visit(ast.parse(source, path.name))
    return sha256(" ".join(words).encode()).hexdigest(), imports


def _is_inert(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Constant()) | ast.keyword("help") | ast.If(ast.Name("TYPE_CHECKING")):
            return True
        case ast.ImportFrom(module):
            return module in _TYPING
    return False


def _imported(node: ast.AST, package: str) -> list[str]:
    match node:
        case ast.Import(names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module, names, level):
            base = resolve_name("." * (level or 0) + (module or ""), package)
            return [base, *(f"{base}.{alias.name}" for alias in names)]
        case ast.Call(function, [ast.Constant(str(name)), *_]):
            if ast.unparse(function).endswith(("import_module", "__import__", "resolve_name")):
                return [resolve_name(name.partition(":")[0], package)]
    return []
