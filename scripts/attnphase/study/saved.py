"""A study as its folder records it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from attnphase.catalog.axes import AXES
from attnphase.catalog.kinds import KINDS
from attnphase.catalog.tables import TABLES
from attnphase.cells import revisions
from attnphase.config.schema import Config, validate
from attnphase.config.sources import read_file, recorded_code
from attnphase.errors import InputError
from attnphase.inputs.probes import code_of
from attnphase.study import contents, grids, outputs, stamps
from attnphase.study.plans import TablePlan, table_plan
from attnphase.study.reading import read_table


@dataclass(frozen=True)
class Saved:
    """The config that the study last ran with, and the code that it ran on."""

    folder: Path
    config: Config
    code: revisions.Code

    @classmethod
    def open(cls, folder: Path) -> "Saved":
        if not (folder / "config.yaml").is_file():
            raise InputError(
                f"{folder} has no config.yaml. Give the folder of a study that has been started, "
                "such as results/default."
            )
        raw = read_file(folder / "config.yaml")
        recorded = recorded_code(raw)
        code = revisions.FORMAT_1 | recorded if recorded else revisions.current()
        return cls(folder, validate(raw), code)

    def changed_code(self) -> list[str]:
        """The study's kinds, optimizers and user's files that are others today."""
        used = grids.kinds(self.config, self.code)
        if any("method" in KINDS[kind].axes for kind in used):
            used += self.config["optimizer"]
        changed = [name for name in used if self.code[name] != revisions.revision(name)]
        with suppress(InputError):  # from another folder, a file may not be found
            today = contents.current(self.config)
            for axis, text in contents.named(self.config):
                key = contents.key(axis, text)
                if today.get(key) not in (None, code_of(self.code.get(key, ""))):
                    changed.append(text)
        return list(dict.fromkeys(changed))

    def mix(self) -> str | None:
        """A warning, if some tables in the folder were not made with the saved config."""
        present = [name for name in TABLES if (self.folder / name).is_file()]
        faults = [f"  {name}: {fault}" for name in present if (fault := self._fault(name))]
        if not faults:
            return None
        return "\n".join(
            [
                f"Some tables in {self.folder} do not go with its config.yaml:",
                *faults,
                "Run the whole study to rebuild its tables, and delete those that it lacks.",
            ]
        )

    def _fault(self, name: str) -> str | None:
        config = outputs.as_targets(self.config)
        if name not in outputs.tables(config):
            return "the config has no such table"
        plan, stamp = table_plan(config, name, self.code), stamps.read(self.folder / name)
        if stamp is None and stamps.path_of(self.folder / name).exists():
            return "it has been changed or replaced since it was built"
        if stamp is None:  # format 1 has no stamps
            return self._fault_in_columns(name, plan)
        differing = {k for k, value in plan["options"].items() if stamp["options"].get(k) != value}
        if plan["grids"].keys() != stamp["grids"].keys():
            differing.add("kinds of cell")
        if plan["members"] != stamp.get("members", []):
            differing.add("members")
        elif any(plan["labels"]) and plan["labels"] != stamp.get("labels"):
            differing.add("labels")
        for kind in plan["grids"].keys() & stamp["grids"].keys():
            for axis, texts in plan["grids"][kind].items():
                # An axis that is newer than the table was at its default.
                if texts != (stamp["grids"][kind].get(axis) or [AXES[axis].usual()]):
                    differing.add(axis)
        return f"made with other {', '.join(sorted(differing))}" if differing else None

    def _fault_in_columns(self, name: str, plan: TablePlan) -> str | None:
        if not name.endswith(".csv"):
            return None
        table = read_table(self.folder / name)
        differing = set()
        for grid in plan["grids"].values():
            for axis in grid.keys() & set(table) - {"tokens"}:
                if set(table[axis]) != {AXES[axis].columns(text)[axis] for text in grid[axis]}:
                    differing.add(axis)
        return f"made with other {', '.join(sorted(differing))}" if differing else None
