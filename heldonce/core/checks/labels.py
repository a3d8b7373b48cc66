"""The target must vary, and each class must be frequent enough to be learnt."""

import numpy as np

from heldonce.core.checks.finding import Finding
from heldonce.core.sample import Sample
from heldonce.errors import counted, listed
from heldonce.protocols.schema import Spec


def labels(spec: Spec, sample: Sample) -> Finding:
    classes = sample.problem.classes
    if spec.task == "regression":
        values = sample.y[np.isfinite(sample.y)]
        if not len(values) or np.ptp(values) == 0:
            message = (
                f"`{spec.target}` does not vary, so there is nothing to predict. Check `target`."
            )
            return Finding("labels", "failed", len(sample), message)
        return Finding("labels", "passed", 0, f"`{spec.target}` is a number that varies.")
    if len(classes) < 2:
        found = f"only one class (`{classes[0]}`)" if classes else "no label"
        message = f"`{spec.target}` has {found}. Check `target`, or bring rows of another class."
        return Finding("labels", "failed", len(sample), message)
    counts = dict(zip(classes, sample.class_counts().tolist(), strict=True))
    message = f"Rows by class: {listed((f'{label} {n:,}' for label, n in counts.items()), 10)}."
    if sample.problem.binary:
        message += f" The positive class is `{classes[1]}`."
    if rare := {label: n for label, n in counts.items() if n < spec.cv.outer}:
        message += (
            f" With {counted(spec.cv.outer, 'fold')}, some folds lack {listed(rare)}. "
            "Merge rare classes, or bring more of their rows."
        )
    return Finding("labels", "warned" if rare else "passed", sum(rare.values()), message)
