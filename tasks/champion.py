"""The stored model that a retrained challenger must beat."""

from typing import Any

from heldonce.adapters.ledger import Look
from heldonce.errors import SettingError
from heldonce.protocols.protocol import Protocol
from heldonce.protocols.schema import Candidate
from heldonce.tasks.final_model import in_service
from heldonce.tasks.finalists import stored_candidate
from heldonce.tasks.study import Study


def champion_of(
    study: Study, results: list[dict[str, Any]]
) -> tuple[str, Candidate, dict[str, Any]]:
    """The last challenger that passed a first look, else the baseline."""
    # A reused look may declare any baseline, so it has no say while a first look does.
    firsts = [each for each in results if each["look"]["status"] == "first"]
    passed = [each for each in firsts if each["verdict"] == "pass"]
    parts = (passed or firsts or results)[-1]
    role, artifact = ("challenger", "model") if passed else ("baseline", "baseline_model")
    name, about = parts[role], {"model": parts[role], "look": parts["id"]}
    if not passed and "fresh" in parts:
        about = parts["fresh"]["champion"]
    candidate = stored_candidate(study, in_service(study, parts), name, artifact)
    if candidate.predictions:
        return name, candidate, about
    label = "champion"
    while label in study.protocol.candidates:
        label = f"stored_{label}"
    return label, candidate, about


def origin(look: str, results: dict[str, dict[str, Any]]) -> str:
    """The look without `--fresh` that this one descends from, champion by champion."""
    while "fresh" in results.get(look, {}):
        look = results[look]["fresh"]["champion"]["look"]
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


def champion_note(study: Study) -> list[str]:
    if not study.fresh:
        return []
    champion = study.fresh["champion"]
    return [
        f"With `--fresh` the baseline is the stored champion, whatever `compare.baseline` says: "
        f"`{study.protocol.compare.baseline}` is `{champion['model']}` of look {champion['look']}."
    ]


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
