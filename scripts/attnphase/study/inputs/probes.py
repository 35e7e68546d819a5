"""What a user's code computes, in brief: a probe. It tells a change that the code does not show.

Code may read a data file, the environment or another package. So the name of its cells ends in a
version, and each version keeps the probe of every case that was computed under it. A case is one
value of the parameters, and of the number of tokens.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnphase.files import write_text
from attnphase.pinned import pinned
from attnphase.study.inputs.data_files import opened

# Numbers this close are the same: other processors round differently, also in single precision.
RELATIVE, ZERO = 1e-4, 1e-12
PROJECTIONS = 3


class Probe(NamedTuple):
    words: str  # a digest of all that is exact: names, operations and shapes
    numbers: list[list[float]]  # of each array, its norm and its projections on fixed directions
    files: list[str]  # the digest of each data file

    def agrees(self, other: "Probe") -> bool:
        """One may have read fewer files, if a library had them in its cache."""
        fewer, more = sorted((set(self.files), set(other.files)), key=len)
        return fewer <= more and self.words == other.words and self._is_close(other)

    def _is_close(self, other: "Probe") -> bool:
        first, second = np.array(self.numbers), np.array(other.numbers)
        return bool((np.abs(first - second) <= RELATIVE * first[:, :1] + ZERO).all())


def taken(compute: Callable[[], list[Any]], in_torch: bool, data: set[str]) -> Probe:
    """Of the texts and arrays that `compute` gives. `data` was read as the code was loaded."""
    with pinned(), opened() as files:
        found = compute()  # it may fill caches of its own, which later calls would find
        if in_torch:
            from attnphase.model.behaviour import OperationLog, plain

            with OperationLog() as recorder:
                found = compute()
            found = [*map(plain, found), *recorder.words, *recorder.numbers]
    arrays = [np.asarray(x) for x in found if not isinstance(x, str)]
    words = [x if isinstance(x, str) else np.shape(x) for x in found]
    return Probe(_digest(words), [_projected(x) for x in arrays], sorted(data | files))


def version(folder: Path, code: str, probes: Mapping[str, Probe]) -> str:
    """The spelling of the stored version of `code` that agrees in each case, or of a new one."""
    counts = {}
    for candidate in sorted(x.name for x in folder.glob(f"{code}-*")):
        known = {case: x for case in probes if (x := stored(folder, candidate, case))}
        if all(probe.agrees(probes[case]) for case, probe in known.items()):
            counts[candidate] = len(known)
    chosen = max(counts, key=counts.__getitem__, default=f"{code}-{_digest(probes)[:8]}")
    for case, probe in probes.items():
        if stored(folder, chosen, case) is None:
            write_text(_path(folder, chosen, case), json.dumps(probe))
    return chosen


def code_of(spelling: str) -> str:
    """A spelling without its version."""
    return "-".join(spelling.split("-")[:2])


def stored(folder: Path, spelling: str, case: str) -> Probe | None:
    with suppress(FileNotFoundError):
        return Probe(*json.loads(_path(folder, spelling, case).read_bytes()))
    return None


def _path(folder: Path, spelling: str, case: str) -> Path:
    return folder / spelling / f"{_digest(case)[:16]}.probe"


def _digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _projected(array: Any) -> list[float]:
    x = np.append(array.real, array.imag) if np.iscomplexobj(array) else array.ravel()
    x = np.where(np.abs(x) < 1e150, x, 0.0)  # what is not finite, or has no finite square
    rng = np.random.default_rng(0)
    along = [float(x @ rng.standard_normal(len(x))) for _ in range(PROJECTIONS)]
    return [float(np.linalg.norm(x)), *along]
