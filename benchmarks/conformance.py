"""Every case of the conformance suite. An argument keeps the cases whose name holds it."""

import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from conformance import cases, run

if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    outcomes, fitting = Counter(), set()
    for case in (each for each in cases() if all(word in str(each) for word in sys.argv[1:])):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                outcome = run(case, Path(scratch))
            except Exception as error:
                outcome = f"different: {type(error).__name__} {' '.join(str(error).split())[:300]}"
        outcomes[outcome.partition(":")[0]] += 1
        fitting |= {case.estimator} if outcome != "unfit" else set()
        if ":" in outcome:
            print(f"{case}: {outcome}", flush=True)
    print(f"{len(fitting)} estimators: {dict(outcomes)}")
    sys.exit(bool(outcomes["different"]))
