"""Writing the card of the model in service, and logging it beside that model."""

from dataclasses import replace

from heldonce.adapters.mlflow.tracking import replace_files
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.store import Store
from heldonce.protocols.digest import protocol_of_hashed
from heldonce.protocols.protocol import Protocol
from heldonce.report.answers import evaluation_answer
from heldonce.report.render.html import as_html
from heldonce.report.render.markdown import as_document
from heldonce.report.sections.card import Tested, card_blocks, headline
from heldonce.report.wording.incidents import as_sent
from heldonce.results.card import Card, CardLook, Term
from heldonce.study.serve import record
from heldonce.study.serve.incidents import incidents_of, shown


def write_card(store: Store, study: ledger.StudyRecord, protocol: Protocol) -> Card:
    """Only the `card` section is taken from `protocol`, which may have changed since the look."""
    with ledger.reading(store) as book:
        *earlier, current = book.all(ledger.Service, study=study.id)
    # The card that was logged with the model before must not go on saying that it serves.
    if earlier and earlier[-1].look not in (None, current.look):
        _write(store, study, protocol, earlier[-1])
    return _write(store, study, protocol, current)


def _write(
    store: Store, study: ledger.StudyRecord, protocol: Protocol, service: ledger.Service
) -> Card:
    with ledger.reading(store) as book:
        services, own = book.all(ledger.Service, study=study.id), book.owned_by(study)
        looks = {e.id: e for e in book.all(ledger.Look) if e.result and e.id in own}
        told = [each.created_at for each in book.all(ledger.Message, study=study.id)]
        incidents = shown(incidents_of(book, study))
    results = {id: record.result_of_look(store, id) for id in looks}
    history = [Term(e.model, e.version, e.created_at, e.why, e.reason) for e in services]
    later, tested = history[[each.id for each in services].index(service.id) + 1 :], None
    if service.look:
        result, is_baseline = results[service.look], service.artifact == record.BASELINE
        spec = protocol_of_hashed(looks[service.look].spec)
        tested = Tested(result, spec, result.pair[is_baseline], service.artifact == record.FINAL)
    card = Card(
        kind="card",
        name=study.name,
        created_at=max([history[-1].since, *(e.created_at for e in results.values()), *told]),
        serving=record.described(store, service),
        stated=dict(protocol.card),
        looks=[
            CardLook(id, each.created_at, *each.pair, evaluation_answer(each).headline)
            for id, each in results.items()
        ],
        history=history,
        replaced_by=next(iter(later), None),
        incidents=list(map(as_sent, incidents)),
    )
    card = replace(card, conclusion=headline(card, tested)).identified()
    blocks = list(card_blocks(card, tested))
    card = card.with_artifacts(
        card=store.put_text("model_card.md", as_document(card, "Model card", blocks)),
        card_page=store.put_text("model_card.html", as_html(card, blocks)),
    )
    if service.look:
        replace_files(store, service.look, "card", list(card.artifacts.values()))
    return card
