"""What a module says and what it imports, without its comments, docstrings and layout.

The version of Python does not enter either.
"""

import ast
from collections.abc import Callable, Iterable
from functools import cache
from hashlib import sha256
from importlib.util import resolve_name

ANY = "*"  # among the imports, where a module's name is known only as the code runs
_IMPORTERS = ("import_module", "__import__", "resolve_name")
_ANNOTATIONS = ("annotation", "returns", "type_comment")
_TYPING = ("typing", "collections.abc", "numpy.typing")


@cache
def scan(source: bytes, package: str, ours: bool) -> tuple[str, list[str]]:
    """A digest, and every name that may be a module which it loads.

    In code that is `ours`, annotations and help texts set no number, and are left out. In a user's
    they may, as in a dataclass.
    """
    words: list[str] = []
    imports: list[str] = []

    def visit(node: object) -> None:
        if isinstance(node, list):
            for item in node:
                visit(item)
            words.append("]")
        elif not isinstance(node, ast.AST):
            words.append(repr(node))
        elif not (_is_docstring(node) or (ours and _is_for_readers(node))):
            imports.extend(_imported(node, package))
            words.append(type(node).__name__)
            for field in node._fields:
                value = getattr(node, field, None)
                # Newer Pythons add empty fields.
                if value is not None and value != [] and not (ours and field in _ANNOTATIONS):
                    words.append(field)
                    visit(value)

    visit(ast.parse(source))
    return sha256(" ".join(words).encode()).hexdigest(), imports


def closure(first: Iterable[str], imports_of: Callable[[str], Iterable[str] | None]) -> list[str]:
    """These modules and all that they load. `imports_of` gives None for one that does not count."""
    waiting, seen, found = list(first), set(), []
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            waiting.append(name.rpartition(".")[0])  # an import runs the packages above it
            if (imports := imports_of(name)) is not None:
                found.append(name)
                waiting += imports
    return sorted(found)


def files_for(module: str) -> list[str]:
    """Where Python looks for a module, from the folder of its top package."""
    if not all(part.isidentifier() for part in module.split(".")):
        return []
    return [f"{module.replace('.', '/')}{end}" for end in ("/__init__.py", ".py")]


def package_of(file: str) -> str:
    return file.rpartition("/")[0].replace("/", ".")


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_for_readers(node: ast.AST) -> bool:
    match node:
        case ast.keyword("help") | ast.If(ast.Name("TYPE_CHECKING"), orelse=[]):
            return True
        case ast.ImportFrom(module):
            return module in _TYPING
    return False


def _imported(node: ast.AST, package: str) -> list[str]:
    match node:
        case ast.Import(names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module, names, level):
            base = "." * (level or 0) + (module or "")
            inside = [f"{base}{'.' * bool(module)}{alias.name}" for alias in names]
            return [_absolute(name, package) for name in (base, *inside)]
        case ast.Call(ast.Name(function) | ast.Attribute(_, function)) if function in _IMPORTERS:
            match node.args:
                case [ast.Constant(str(name)), *_]:
                    return [_absolute(name.partition(":")[0], package)]
            return [ANY]
    return []


def _absolute(name: str, package: str) -> str:
    """The top folder counts as a package too."""
    if not name.startswith("."):
        return name
    return resolve_name(name, f"top.{package}".rstrip(".")).partition(".")[2]
