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
    """False if no window is to be assessed, and Prefect has no alarm to hear of."""
    from heldonce.adapters import ledger
    from heldonce.study.monitor.attendance import attending, unscored_version
    from heldonce.study.monitor.incidents import due_changes
    from heldonce.study.monitor.judge import judge_windows
    from heldonce.study.monitor.staleness import stale_windows
    from heldonce.study.monitor.windows import load_reference, read_windows
    from heldonce.study.serve.incidents import ALARMING
    from heldonce.study.serve.outbox import unemitted

    with attending(request) as study:
        if not unscored_version(request, study):
            reference = load_reference(request, study)
            arrivals = read_windows(request, reference)
            if request.flags.renew or next(stale_windows(reference, arrivals.batches), None):
                return True
            judged = judge_windows(reference, arrivals, 0, 0)
            with ledger.reading(request.store) as book:
                if any(each.what in ALARMING for each in due_changes(book, reference, judged)):
                    return True
        return bool(unemitted(request.store, study))
