"""The stored model that a retrained challenger must beat."""

from typing import Any

from heldonce.adapters.ledger import Look
from heldonce.errors import SettingError
from heldonce.protocols.protocol import Protocol
from heldonce.protocols.schema import Candidate
from heldonce.results.evaluation import Champion, Evaluation
from heldonce.study.look.final_model import in_service
from heldonce.study.look.finalists import stored_candidate
from heldonce.study.study import Study


def champion_of(study: Study, results: list[Evaluation]) -> tuple[str, Candidate, Champion]:
    """Return the last challenger that passed a first look, or else the baseline."""
    # A reused look may declare any baseline, so it has no say while a first look does.
    firsts = [each for each in results if not each.reused]
    passed = [each for each in firsts if each.verdict == "pass"]
    result = (passed or firsts or results)[-1]
    name, artifact = (result.pair[0], "model") if passed else (result.pair[1], "baseline_model")
    about = result.fresh.champion if result.fresh and not passed else Champion(name, result.id)
    candidate = stored_candidate(study, in_service(study, result), name, artifact)
    if candidate.predictions:
        return name, candidate, about
    label = "champion"
    while label in study.protocol.candidates:
        label = f"stored_{label}"
    return label, candidate, about


def origin(look: str, results: dict[str, Evaluation]) -> str:
    """The look without `--fresh` that this one descends from, champion by champion."""
    while look in results and (fresh := results[look].fresh):
        look = fresh.champion.look
    return look


def against(protocol: Protocol, name: str, champion: Candidate) -> Protocol:
    rule = protocol.compare
    challenger = None if rule.challenger == name else rule.challenger
    candidates = protocol.candidates | {name: champion}
    if len(candidates) < 2:
        raise SettingError(
            "candidates", f"`{name}` is the champion, and `--fresh` has nothing to retrain."
        )
    rule = rule.model_copy(update={"baseline": name, "challenger": challenger})
    return protocol.model_copy(update={"candidates": candidates, "compare": rule})


def require_same_baseline(study: Study, first: Look) -> None:
    """The champion stands in for the baseline that the first look declared, and for no other."""

    def baseline(spec: dict[str, Any]) -> Any:
        return spec["candidates"].get(spec.get("compare", {}).get("baseline"))

    if study.protocol.compare.promote and baseline(first.spec) != baseline(study.spec):
        raise SettingError(
            "compare.promote",
            "the baseline was changed after the look. `--fresh` compares with the stored champion, "
            "so a pass would not beat this baseline. Restore it, or remove `promote`.",
        )
