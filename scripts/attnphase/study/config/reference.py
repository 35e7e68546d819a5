"""config.yaml and the table of keys in docs/config.md, written from the keys by `make docs`."""

import yaml

from attnphase.files import WORKFLOW
from attnphase.study.catalog.keys import Key, Section
from attnphase.study.catalog.values import AUTO
from attnphase.study.config.schema import AXIS_KEYS, KEYS, plain

HEADER = "| key | default | takes | meaning |\n| --- | --- | --- | --- |\n"
INTRODUCTION = """\
# The default study. A file given with --configfile, and then --config, override it key by key.
#
# An axis takes a value, a list, or a range that includes both ends:
#   0.3      [0.1, 0.3]      linspace(0.25, 2, 8)      geomspace(0.01, 10, 7)
# The study is every combination of its axes. Cells that exist already are reused.
"""


def config_file() -> str:
    lines = [INTRODUCTION.rstrip()]
    for section in Section:
        lines += ["", f"# {section.value}"]
        for key in KEYS.values():
            if key.section is section:
                lines.append(f"{f'{key.name}: {_default(key)}':<28}  # {key.help}")
    return "\n".join(lines) + "\n"


def table() -> str:
    rows = []
    for key in KEYS.values():
        names = ", ".join(f"`{name}`" for name in (key.name, *key.aliases))
        sweeps = key in AXIS_KEYS and isinstance(key.parser.parse(key.default), tuple)
        meaning = f"Axis: {key.help}" if sweeps else key.help
        takes = f"{AUTO}, {key.parser.accepts}" if key.is_automatic else key.parser.accepts
        rows.append(f"| {names} | `{_default(key)}` | {takes} | {meaning} |\n")
    return HEADER + "".join(rows)


def _default(key: Key) -> str:
    if key.is_automatic:
        return AUTO
    if isinstance(key.default, float):
        return f"{key.default:g}"
    return yaml.safe_dump([plain(key.default)], default_flow_style=True).strip()[1:-1].strip("'")


def main() -> None:
    (WORKFLOW / "config.yaml").write_text(config_file(), encoding="utf-8")
    page = WORKFLOW / "docs" / "config.md"
    before, rest = page.read_text(encoding="utf-8").split(HEADER)
    page.write_text(before + table() + rest[rest.index("\n#") :], encoding="utf-8")


if __name__ == "__main__":
    main()
