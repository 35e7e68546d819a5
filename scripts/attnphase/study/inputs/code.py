"""A user's Python file, with all that it imports from beside it: read once, and run from memory.

The same bytes name a cell and compute it. They run as a package of their own, so neither an edit
on disk nor a module that the process has loaded under the same name can take their place.
"""

import builtins
import importlib
import site
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from attnphase.pinned import SETTINGS, pinned
from attnphase.study.inputs import syntax
from attnphase.study.inputs.data_files import opened

MAIN = "__own__"  # the module of the file itself, so that its name does not count


@dataclass(frozen=True)
class SourceFile:
    module: str
    file: str  # from the folder
    content: bytes

    def scan(self) -> tuple[str, list[str]]:
        try:
            return syntax.scan(self.content, syntax.package_of(self.file), ours=False)
        except (SyntaxError, ValueError, ImportError):
            if self.module == MAIN:
                raise
            return sha256(self.content).hexdigest(), []  # it fails if it is imported after all


@dataclass(frozen=True)
class Code:
    """It is plain data, so whatever holds it can be pickled, and loads without the files."""

    folder: Path
    sources: tuple[SourceFile, ...]

    @classmethod
    def read(cls, path: Path) -> "Code":
        folder, found = path.parent, {MAIN: SourceFile(MAIN, path.name, path.read_bytes())}

        def imports_of(module: str) -> list[str] | None:
            if module == syntax.ANY:
                return [file.stem for file in folder.glob("*.py")]
            files = [file for file in syntax.files_for(module) if (folder / file).is_file()]
            if files and module not in found and not _is_library(module.partition(".")[0]):
                found[module] = SourceFile(module, files[0], (folder / files[0]).read_bytes())
            return found[module].scan()[1] if module in found else None

        syntax.closure([MAIN], imports_of)
        return cls(folder, tuple(found.values()))

    @cached_property
    def digest(self) -> str:
        """Comments, docstrings, layout and the folder do not enter."""
        scanned = sorted((source.module, source.scan()[0]) for source in self.sources)
        return sha256(repr(scanned).encode()).hexdigest()

    @property
    def data(self) -> set[str]:
        """The digests of the data files that it read as it last ran."""
        return _package(self).data

    def unload(self) -> None:
        """Its next use runs it again, on the data that is there then."""
        with SETTINGS:
            for name in [x for x in sys.modules if x.partition(".")[0] == _package(self).name]:
                del sys.modules[name]


@dataclass(frozen=True)
class Definition:
    """What a user's file defines under a name. Calling this calls that."""

    code: Code
    name: str

    def get(self) -> Any:
        """None if there is none. The first call runs the file."""
        return getattr(_run(self.code), self.name, None)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.get()(*arguments, **options)


@cache
def _is_library(name: str) -> bool:
    """A file beside the user's hides no library."""
    installed = PathFinder.find_spec(name, [*site.getsitepackages(), site.getusersitepackages()])
    return name in (*sys.stdlib_module_names, "attnphase") or bool(installed and installed.origin)


@cache
def _package(code: Code) -> "_Package":
    sys.meta_path.insert(0, package := _Package(code))
    return package


def _run(code: Code) -> ModuleType:
    with suppress(ModuleNotFoundError):
        import torch  # noqa: F401  (now, so that whatever the file sets in it is undone)

    with SETTINGS:
        package = _package(code)
        if (name := f"{package.name}.{MAIN}") not in sys.modules:
            with pinned(), opened() as package.data:
                importlib.import_module(name)
        return sys.modules[name]


class _Package:
    """Python's finder and loader for one `Code`. Its modules import one another through it."""

    def __init__(self, code: Code) -> None:
        self.folder, self.name = code.folder, f"_attnphase_user_{id(self):x}"
        self.sources = {f"{self.name}.{source.module}": source for source in code.sources}
        self.data: set[str] = set()

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not self._holds(name):
            return None
        is_package = name not in self.sources or self.sources[name].file.endswith("/__init__.py")
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if source := self.sources.get(module.__name__):
            module.__file__ = str(self.folder / source.file)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            exec(compile(source.content, module.__file__, "exec"), vars(module))

    def _holds(self, name: str) -> bool:
        return any(f"{own}.".startswith(f"{name}.") for own in self.sources)

    def _inside(self, name: str) -> str:
        top = name.partition(".")[0]
        return f"{self.name}.{name}" if self._holds(f"{self.name}.{top}") else name

    def _import(
        self,
        name: str,
        scope: Any = None,
        local: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        if level or self._inside(name) == name:
            module = __import__(name, scope, local, fromlist, level)
            return self._importlib() if module is importlib else module
        module = __import__(self._inside(name), scope, local, fromlist)
        return module if fromlist else sys.modules[self._inside(name.partition(".")[0])]

    def _importlib(self) -> ModuleType:
        def import_module(name: str, package: str | None = None) -> ModuleType:
            return importlib.import_module(self._inside(name), package and self._inside(package))

        stand_in = ModuleType("importlib")
        vars(stand_in).update(vars(importlib), import_module=import_module)
        return stand_in
