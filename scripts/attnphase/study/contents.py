"""A user's file stands in the paths of its cells by its content, and not by its name."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from attnphase.errors import InputError
from attnphase.files import atomic
from attnphase.study.config.schema import Config
from attnphase.study.inputs import vocabularies

UNFETCHED = "unfetched"
COPIES = "code"  # in a study's folder


class Copy(TypedDict):
    """A user's code in a plan. Its bytes are Latin-1 text, which JSON keeps exactly."""

    axis: str
    text: str
    spelling: str
    files: dict[str, str]


def key(axis: str, text: str) -> str:
    """Its entry in a study's record of its code."""
    return f"{axis} {text}"


def current(config: Config) -> dict[str, str]:
    """The spelling of each file."""
    found: dict[str, str] = {}
    seen: dict[tuple[str, str], str] = {}
    for axis, text in config.files():
        if axis == "vocabulary" and not vocabularies.locate(text).exists():
            continue
        found[key(axis, text)] = spelt = config.file(axis, text).spelling
        if (first := seen.setdefault((axis, spelt), text)) != text:
            raise InputError(f"{axis} lists {first} and {text}, which are the same; keep one.")
    return found


def places(config: Config) -> dict[str, str]:
    """Where a job finds each file, by `axis:spelling`, and its probes, by `probes:spelling`."""
    files = [(axis, config.file(axis, text)) for axis, text in config.files()]
    found = {f"{axis}:{file.spelling}": file.place for axis, file in files}
    return found | {f"probes:{file.spelling}": file.probes for _, file in files if file.probes}


def arguments(config: Config) -> list[str]:
    return [f"{name}={place}" for name, place in places(config).items()]


def copies(config: Config) -> list[Copy]:
    found = []
    for axis, text in config.files():
        if axis != "vocabulary":
            file = config.file(axis, text)
            files = {name: content.decode("latin-1") for name, content in file.files.items()}
            found.append(Copy(axis=axis, text=text, spelling=file.spelling, files=files))
    return found


def keep(listed: list[Copy], study: Path) -> None:
    for copy in listed:
        for name, content in copy["files"].items():
            with atomic(study / COPIES / copy["spelling"] / name) as temporary:
                temporary.write_bytes(content.encode("latin-1"))


def kept(study: Path, code: Mapping[str, str]) -> dict[tuple[str, str], str]:
    """For `Config.copies`: those that a study's folder has, by its record of its code."""
    found = {}
    for entry, spelling in code.items():
        axis, _, text = entry.partition(" ")
        if text and (folder := study.absolute() / COPIES / spelling).is_dir():
            found[axis, text] = str(folder / Path(text).name)
    return found


def with_tables(config: Config) -> Config:
    """`with_width`, for vocabularies that are on disk."""
    return with_width(config, {x: config.file(a, x).width for a, x in config.files("vocabulary")})


def with_width(config: Config, widths: Mapping[str, int]) -> Config:
    """The study at the width of its vocabularies, which holds for its other members too."""
    if len(set(widths.values())) > 1:
        listed = ", ".join(f"{text} has {width}" for text, width in widths.items())
        raise InputError(
            f"the tables of a study's vocabulary must be equally wide, since that is its dim: "
            f"{listed}. Give each a study of its own."
        )
    return config.replaced(dim=tuple(set(widths.values()))) if widths else config
