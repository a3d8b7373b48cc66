"""A search whose settings Optuna chooses one after the other, from the scores so far."""

from collections.abc import Callable
from importlib.util import find_spec
from math import isnan
from typing import Any

from heldonce.errors import Key, SettingError
from heldonce.protocols.schema import Candidate


def require_optuna(candidate: Candidate, key: Key) -> None:
    if find_spec("optuna") is None:
        raise SettingError((*key, "tuner"), "needs Optuna. Install `heldonce[optuna]`.")
    for name in (name for name, each in candidate.search.items() if hasattr(each, "rvs")):
        raise SettingError(
            (*key, "search", name), "Optuna takes a list, a range or one of its own distributions."
        )


def optuna_search(
    candidate: Candidate, seed: int, merit: Callable[[dict[str, Any]], float]
) -> None:
    """Call `merit`, which is higher for better settings, for each of the candidate's trials."""
    import optuna

    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed)
        )
        for _ in range(candidate.trials or 0):
            trial = study.ask()
            value = merit(
                {n: _suggested(trial, n, each) for n, each in sorted(candidate.search.items())}
            )
            failed = optuna.trial.TrialState.FAIL if isnan(value) else None
            study.tell(trial, None if failed else value, failed)
    finally:
        optuna.logging.set_verbosity(level)


def _suggested(trial: Any, name: str, options: Any) -> Any:
    if not isinstance(options, dict):
        # By position, since Optuna takes only plain values as choices.
        values = options.tolist() if hasattr(options, "tolist") else list(options)
        return values[trial.suggest_categorical(name, list(range(len(values))))]
    [(kind, (low, high))] = options.items()
    suggest = trial.suggest_int if kind.startswith("int") else trial.suggest_float
    return suggest(name, low, high, log="log" in kind)
