"""Whole studies under this checkout and under an earlier commit, in turns, on two cores.

    python benchmarks/compare.py COMMIT [--config KEY=VALUE ...] [--configfile FILE]

Each gets an empty folder, runs the study, and runs it again with nothing to do.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[1]


def run(source: Path, folder: Path, options: list[str]) -> float:
    where = ["-s", str(source / "Snakefile"), "--directory", str(folder)]
    command = [sys.executable, "-m", "snakemake", *where, "--cores", "2", *options]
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
        sources = {known.commit: work / "source", "this checkout": ROOT}
        warm_up = ["results/default/theory.csv", "--config", "alpha=1", "omega=0.3"]
        for k, (name, source) in enumerate(sources.items()):
            run(source, work / f"warm{k}", warm_up)  # numba's compilation is not counted
            print(
                f"{name}: the study takes {run(source, work / str(k), options):.1f} s", flush=True
            )
        turns = [
            [run(source, work / str(k), options) for k, source in enumerate(sources.values())]
            for _ in range(3)
        ]
        for name, times in zip(sources, zip(*turns, strict=True), strict=True):
            print(f"{name}: with nothing to do, {median(times):.1f} s")


if __name__ == "__main__":
    main()
