"""Whole studies under this checkout and under an earlier commit, side by side, one core each.

    python benchmarks/compare.py COMMIT [--config KEY=VALUE ...] [--configfile FILE]

Each gets an empty folder, runs the study, and runs it again with nothing to do. Side by side,
both meet the same load on a shared machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[1]


def run(source: Path, folder: Path, options: list[str]) -> float:
    where = ["-s", str(source / "Snakefile"), "--directory", str(folder)]
    command = [sys.executable, "-m", "snakemake", *where, "--cores", "1", *options]
    env = os.environ | {"PYTHONPATH": str(source / "scripts")}
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=env)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    known, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", known.commit])
        (work / "source").mkdir()
        subprocess.run(["tar", "-x", "-C", work / "source"], input=archive, check=True)
        sources = [work / "source", ROOT]

        def both(name: str, options: list[str]) -> list[float]:
            folders = [work / f"{name}{k}" for k in range(2)]
            with ThreadPoolExecutor() as pool:
                return list(pool.map(run, sources, folders, [options] * 2))

        # numba's compilation is not counted.
        both("warm", ["results/default/theory.csv", "--config", "alpha=1", "omega=0.3"])
        study = both("study", options)
        idle = [median(x) for x in zip(*(both("study", options) for _ in range(3)), strict=True)]
    for name, (then, now) in {"the study": study, "nothing to do": idle}.items():
        print(f"{name}: {now:.1f} s, {now / then:.2f} of the {then:.1f} s at {known.commit}")


if __name__ == "__main__":
    main()
