"""The table of keys in docs/config.md. `make docs` rewrites it."""

import sys
from pathlib import Path

import yaml

from attnphase.config.schema import Config

HEADER = "| key | default | meaning |\n| --- | --- | --- |\n"


def table() -> str:
    rows = []
    for key, field in Config.model_fields.items():
        default = yaml.safe_dump([field.default], default_flow_style=True).strip()[1:-1].strip("'")
        rows.append(f"| `{key}` | `{default}` | {field.description} |\n")
    return HEADER + "".join(rows)


def rewrite(page: Path) -> None:
    before, rest = page.read_text(encoding="utf-8").split(HEADER)
    page.write_text(before + table() + rest[rest.index("\n#") :], encoding="utf-8")


if __name__ == "__main__":
    rewrite(Path(sys.argv[1]))
