"""Whether a run has anything to do, found out from the ledger and the table alone.

A server starts only after this is known, so each case imports no more than it needs.
"""

from heldonce.errors import HoldoutUsedError
from heldonce.study.request import Request


def has_look_to_take(request: Request) -> bool:
    """False for a replay and for a refusal."""
    from heldonce.adapters import ledger
    from heldonce.study.look.claim import find_look, refuse_known_holdout
    from heldonce.study.study import read_study

    with ledger.reading(request.store) as book:
        if not book.all(ledger.Look) or not request.protocol.has_holdout:
            return True
    if request.flags.fresh:
        from heldonce.study.look.fresh import read_for_look

        study = read_for_look(request)
    else:
        study = read_study(request)
    if look := find_look(study):
        from heldonce.study.look.final_model import lacks_final_model

        return look.result is None or lacks_final_model(study, look)
    try:
        refuse_known_holdout(study)
    except HoldoutUsedError:
        return False
    return True


def has_windows_due(request: Request) -> bool:
    from heldonce.study.monitor.alarms import unannounced
    from heldonce.study.monitor.judge import judge_windows
    from heldonce.study.monitor.staleness import stale_windows
    from heldonce.study.monitor.windows import load_reference, read_windows

    reference = load_reference(request)
    arrivals = read_windows(request, reference)
    if request.flags.renew or next(stale_windows(reference, arrivals.batches), None):
        return True
    return bool(unannounced(reference, judge_windows(reference, arrivals, 0, 0), "emitted"))
