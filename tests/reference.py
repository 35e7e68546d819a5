"""Reference cells, which guard the record of revisions. `make revisions` runs this file.

Where a kind's or an optimizer's source has changed and its reference cells have not, it keeps its
revision, and users keep their cells. Otherwise it gets a new one, as do those named as arguments.
"""

import io
import json
import math
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from attnphase.catalog.axes import AXES
from attnphase.catalog.kinds import KINDS
from attnphase.catalog.optimizers import OPTIMIZERS
from attnphase.cells import contents, paths, revisions, store
from attnphase.config.schema import validate
from attnphase.jobs import cells as job
from attnphase.study.grids import grid
from attnphase.study.limits import with_tables

STORED = Path(__file__).parent / "data" / "reference.json"
BASE = {"alpha": 2, "omega": 0.3, "dim": 50, "seeds": 1}
COUNTING = {"solution": "semantic", "samples": 64, "epochs": 1, "unfreeze_epochs": 1, "seeds": 1}
BASES = {"solvable": BASE, "histogram": COUNTING | {"experiment": "histogram"}}
TOLERANCE = 1e-3  # BLAS and compilers differ between machines, and adaptive steps amplify that
BUILT_ON = {"theory": ("threshold", "boundary", "limit", "curve"), "training": ("picture",)}
ROUNDING = ("gradient", "residual", "quadrature_error", "trajectory")


def cases():
    """Each kind at one point; the quick kinds along each axis too; and each optimizer."""
    found = {name: (name, BASES[kind.experiment]) for name, kind in KINDS.items()}
    for name, kind in KINDS.items():
        for axis in kind.axes if kind.batches else ():
            for key in AXES[axis].config_keys()[:1]:
                found[f"{name}, {key.name}"] = name, found[name][1] | {key.name: key.example}
    for name in OPTIMIZERS:
        found[f"training, {name}"] = "training", BASE | {"optimizer": name}
    del found["training, optimizer"]
    # Near an onset the noise of the nodes decides where a curve's points fall.
    found["curve"] = "curve", BASE | {"alpha": [2, 4]}
    # Rounding decides when lazy tokens open a direction, so long runs differ between machines.
    found["training, sampling"] = "training", BASE | {"sampling": "lazy", "time": 2}
    return found


def compute(kind, settings):
    """The results of the cells, in the order of their grid."""
    results = []
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        config = with_tables(validate(settings))
        for path, cell in paths.expand(kind, grid(config, kind)):
            job.main(kind, "cpu", f"{folder}/{path}", *contents.arguments(config))
            results.append(kept(store.read(Path(folder, path), kind, cell)))
    return results


def kept(result):
    """Without what is itself rounding or the path of a search, and with a sample of long lists."""
    if isinstance(result, dict):
        names = [name for name in result if name not in ROUNDING and not name.endswith("_err")]
        if "alpha_c" in result:
            names.remove("scan")
        if (result.get("replicon") or 0) > 1:  # then one node beside a fold sets it
            names.remove("replicon")
        # A threshold's error stays: rounding changes the path of its search, and moves it that far.
        names += [name.replace("_status", "_err") for name in names if name.endswith("_status")]
        return {name: kept(result[name]) for name in names}
    if isinstance(result, list):
        return [kept(item) for item in result[:: 1 + len(result) // 4]]
    return float(f"{result:.7g}") if isinstance(result, float) else result


def same(a, b, error=0):
    if isinstance(a, dict) and isinstance(b, dict):
        errors = {k.removesuffix("_err"): e or 0 for k, e in (a | b).items() if k.endswith("_err")}
        keys, others = ({key for key in x if not key.endswith("_err")} for x in (a, b))
        return keys == others and all(same(a[key], b[key], errors.get(key, 0)) for key in keys)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=max(error, 1e-7))
    return a == b


def users(kind, settings):
    """The names in the record that a case speaks for. The slow kinds have few of their own."""
    names = {kind, *BUILT_ON.get(kind, ())}
    return names | set(validate(settings)["optimizer"]) if kind == "training" else names


def save(stored):
    lines = [f"{json.dumps(label)}: {json.dumps(results)}" for label, results in stored.items()]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(*known_to_differ):
    record, stored = json.loads(revisions.RECORD.read_bytes()), json.loads(STORED.read_bytes())
    sources = {name: revisions.source(name) for name in revisions.MODULES}
    edited = {name for name in sources if record.get(name, {}).get("source") != sources[name]}
    renewed = set(known_to_differ)
    for label, case in cases().items():
        if label not in stored or users(*case) & edited:
            results = compute(*case)
            if not same(stored.setdefault(label, results), results):
                stored[label] = results
                renewed |= users(*case) & edited
    if "training" in renewed:  # that renews every optimizer's cells already
        renewed -= OPTIMIZERS.keys()
    renewed |= sources.keys() - record.keys()
    for name in sorted(edited | renewed):
        revision = sources[name] if name in renewed else record[name]["revision"]
        record[name] = {"revision": revision, "source": sources[name]}
        print(f"{name}: {'a new revision' if name in renewed else 'the same numbers, and cells'}")
    save({label: stored[label] for label in cases()})
    revisions.RECORD.write_text(json.dumps({k: record[k] for k in sources}, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
