"""Reference cells, which guard the record of revisions. `make revisions` runs this file.

A kind of cell or an optimizer whose source has changed gets a new revision. It keeps its old one,
and users their cells, only if `--keep` names it and the reference cells behind it are the same.
"""

import argparse
import io
import json
import math
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from attnphase.catalog.axes import AXES
from attnphase.catalog.experiments import EXPERIMENTS
from attnphase.catalog.kinds import KINDS
from attnphase.catalog.optimizers import OPTIMIZERS
from attnphase.cells import paths, revisions, store
from attnphase.cells.fingerprint import loaded_by
from attnphase.config.schema import validate
from attnphase.jobs import cells as job
from attnphase.study import contents, models
from attnphase.study.grids import grid
from attnphase.study.limits import with_tables

STORED = Path(__file__).parent / "data" / "reference.json"
BASE = {"alpha": 2, "omega": 0.3, "dim": 50, "seeds": 1}
COUNTING = {"solution": "semantic", "samples": 64, "epochs": 1, "unfreeze_epochs": 1, "seeds": 1}
OTHER = {"alpha": 4, "ridge": 0.3, "dim": 50, "seeds": 1}
BASES = {"solvable": BASE, "histogram": COUNTING | {"experiment": "histogram"}}
BASES["extensive"] = {"experiment": "extensive", "alpha": 0.3, "ridge": 0.1, "dim": 12, "seeds": 1}
TOLERANCE = 1e-3  # BLAS and compilers differ between machines, and adaptive steps amplify that
ROUNDING = ("gradient", "residual", "quadrature_error", "curvature_err")
ERROR_TOLERANCE = 0.25  # an error bar is a difference of numbers that are good to TOLERANCE
FOUR = [[0.2 + 0.2 * (i == j) for j in range(4)] for i in range(4)]


def cases():
    """Each kind at one point; the quick kinds along each axis too; and each optimizer."""
    found = {name: (name, BASES[x.name]) for x in EXPERIMENTS for name in x.kinds}
    for name, kind in KINDS.items():
        for axis in (
            [a for a in kind.axes if a not in ("model", "parameters")] if kind.batches else ()
        ):
            for key in AXES[axis].config_keys()[:1]:
                found[f"{name}, {key.name}"] = name, found[name][1] | {key.name: key.example}
    for name in OPTIMIZERS:
        found[f"training, {name}"] = "training", BASE | {"optimizer": name}
    del found["training, optimizer"]
    # Near an onset the noise of the nodes decides where a curve's points fall.
    found["curve"] = "curve", BASE | {"alpha": [2, 4]}
    # Rounding decides when lazy tokens open a direction, so long runs differ between machines.
    found["training, sampling"] = "training", BASE | {"sampling": "lazy", "time": 2}
    found["training, curvature"] = "training", BASE | {"init": "semantic", "curvature": True}
    # Steps of a fixed length fall on the same times on any machine.
    traced = {"trajectory": True, "optimizer": "gd", "gd_steps": 300}
    found["training, losses on the way"] = "training", BASE | traced
    short = {"optimizer": "gd", "gd_step": 4, "gd_steps": 15, "init": "random"}
    found |= {name: (name, BASE | short) for name in ("dynamics", "escape")}
    for name in ("flow", "sgd", "online"):
        brief = {"optimizer": name, "init": "semantic", "time": 10, "sgd_steps": 20}
        found[f"dynamics, {name}"] = "dynamics", BASE | brief
    found["theory, a weak overlap"] = "theory", BASE | {"alpha": 0.8}
    for name in ("theory", "training", "baseline"):
        found[f"{name}, four tokens"] = name, BASE | {"mixing": FOUR}
    for name in ("theory", "training"):
        found[f"{name}, logistic"] = name, OTHER | {"model": "logistic"}
        found[f"{name}, two columns"] = name, OTHER | {"model": "single_location"}
    return found


def compute(kind, settings):
    """The results of the cells, in the order of their grid."""
    results = []
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        config = with_tables(models.loaded(validate(settings)))
        for path, cell in paths.expand(kind, grid(config, kind)):
            job.main(kind, "cpu", f"{folder}/{path}", *contents.arguments(config))
            results.append(kept(store.read(Path(folder, path), kind, cell)))
    return results


def kept(result):
    """Without what is itself rounding or the path of a search, and with a sample of long lists."""
    if isinstance(result, dict):
        names = [name for name in result if name not in ROUNDING]
        if "alpha_c" in result:
            names.remove("scan")
        return {name: kept(result[name]) for name in names}
    if isinstance(result, list):
        return [kept(item) for item in result[:: 1 + len(result) // 4]]
    return float(f"{result:.7g}") if isinstance(result, float) else result


def same(a, b, error=0):
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key], reach(a, key)) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(same(x, y, error) for x, y in zip(a, b, strict=True))
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=max(error, 1e-7))
    return a == b


def reach(result, key):
    """Rounding changes the path of a threshold's search, and moves it as far as its error."""
    if f"{key}_status" in result:
        return result.get(f"{key}_err") or 0
    if key.endswith("_err"):
        searched = key.replace("_err", "_status") in result
        errors = result[key] if isinstance(result[key], list) else [result[key]]
        return (1 if searched else ERROR_TOLERANCE) * max(filter(None, errors), default=0)
    return 0


def built_on(name):
    """A name in the record, with the kinds that load all of its mathematics."""
    if name not in KINDS:
        return {name}
    own = set(loaded_by([revisions.MODULES[name]]))
    below = {module for module in own if not module.startswith("attnphase.jobs")}
    below -= {"attnphase.theory.describe"}  # it only fills a row
    return {kind for kind in KINDS if below <= set(loaded_by([revisions.MODULES[kind]]))}


def users(kind, settings):
    """The names in the record that a case speaks for. The slow kinds have few of their own."""
    optimizers = validate(settings)["optimizer"] if kind.endswith("training") else ()
    return built_on(kind) | set(optimizers)


def save(stored):
    lines = [f"{json.dumps(label)}: {json.dumps(results)}" for label, results in stored.items()]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def decide(record, sources, keep, new, differing):
    """The new record. `differing` are the names whose reference cells have changed."""
    renewed = set().union(*map(built_on, new))
    edited = {name for name in sources if record.get(name, {}).get("source") != sources[name]}
    if refused := sorted(
        keep & (renewed | (differing & edited) | (sources.keys() - record.keys()))
    ):
        raise SystemExit(f"{', '.join(refused)}: the numbers have changed, so KEEP cannot name it.")
    renewed |= edited - keep
    if "training" in renewed:  # that renews every optimizer's cells already
        renewed -= OPTIMIZERS.keys() & record.keys()
    revision = {
        name: sources[name] if name in renewed else record[name]["revision"] for name in sources
    }
    return {name: {"revision": revision[name], "source": sources[name]} for name in sources}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--keep", "--new"):
        parser.add_argument(option, nargs="*", default=[], choices=revisions.MODULES)
    asked = parser.parse_args()
    record, stored = json.loads(revisions.RECORD.read_bytes()), json.loads(STORED.read_bytes())
    sources = {name: revisions.source(name) for name in revisions.MODULES}
    edited = {name for name in sources if record.get(name, {}).get("source") != sources[name]}
    differing = set()
    for label, case in cases().items():
        if label not in stored or users(*case) & edited:
            results = compute(*case)
            if not same(results, stored.setdefault(label, results)):
                print(f"The reference cell `{label}` has changed.")
                stored[label] = results
                # An optimizer's own case is renewed with that optimizer alone.
                own = {label.removeprefix("training, ")} & OPTIMIZERS.keys()
                differing |= own or users(*case)
    decided = decide(record, sources, set(asked.keep), set(asked.new), differing)
    for name, entry in decided.items():
        if entry != record.get(name):
            is_kept = entry["revision"] == record.get(name, {}).get("revision")
            print(f"{name}: {'the same revision' if is_kept else 'a new revision'}")
    save({label: stored[label] for label in cases()})
    revisions.RECORD.write_text(json.dumps(decided, indent=1) + "\n")


if __name__ == "__main__":
    main()
