"""Human scores beside a judge's: drawing the items to label, and reading the labels.

A draw needs no store. Its order and its tickets follow from the seed and the items' ids, so the
sheet is its own record, and any machine can check that the labelled items are the drawn ones.
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from heldonce.comparing.settings import Settings
from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.inference.randomness import unlike_rest
from heldonce.core.inference.slices import Slice
from heldonce.core.kind import Scored
from heldonce.core.ready_made import numbers
from heldonce.core.tables.cells import Reading
from heldonce.core.text import TEXT
from heldonce.errors import DataError, SettingError, counted, listed, nearest
from heldonce.protocols.schema import Source

TICKET, DRAW, HUMAN = "ticket", "draw", "human"
# Beyond this share of skipped items, those that were labelled are no longer the draw.
MOST_SKIPPED = 0.05


@dataclass(frozen=True, eq=False)
class Labelling:
    """`items` name the rows. `scores` are the humans' by model, or come on a filled `sheet`.
    `texts` are what a person needs to see of each model's output, and `answered` is the share of
    an item's runs that did not fail."""

    items: pd.Series
    scores: Mapping[str, pd.Series] = field(default_factory=dict)
    sheet: pd.DataFrame | None = None
    texts: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    answered: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def has_labels(self) -> bool:
        return bool(self.scores) or self.sheet is not None

    @property
    def shows_outputs(self) -> bool:
        """Whether the texts tell one model's output from another's."""
        first, *others = self.texts.values() or [pd.DataFrame()]
        return not first.empty and not any(first.equals(each) for each in others)


def read_sheet(path: str) -> pd.DataFrame:
    from heldonce.adapters.sources.tables import read_table

    reading = Reading(keys=(TICKET,), only=(TICKET, DRAW, HUMAN), amounts=(HUMAN,))
    # These columns are ASCII, so this reads them whatever a spreadsheet has made of the others.
    source = Source(path=path, encoding="latin-1" if path.lower().endswith(".csv") else None)
    return read_table(source, Path.cwd(), reading).cells


def _hashes(seed: int, *parts: str) -> str:
    return hashlib.sha256("\x1f".join([str(seed), *parts]).encode()).hexdigest()


def _order(items: pd.Series, seed: int) -> Integers:
    """Return the rows in the order in which they are drawn. A larger draw begins with a smaller."""
    return np.argsort([_hashes(seed, "item", each) for each in items])


def _tickets(
    labelling: Labelling, model: str, judged: Floats, seed: int, rows: Integers | slice
) -> list[str]:
    """Name each output, and add what shows later that it is still the same: a digest of the judge's
    score, and one of the texts. The letter keeps a spreadsheet from reading a number."""
    texts = labelling.texts.get(model, pd.DataFrame(index=labelling.items.index)).iloc[rows]
    own = zip(
        labelling.items.iloc[rows], judged[rows], texts.to_numpy(object).tolist(), strict=True
    )
    return [
        f"t{_hashes(seed, 'ticket', item, model)[:14]}"
        + "".join(f"-{_hashes(seed, item, each)[:4]}" for each in (f"{score:.6g}", repr(shown)))
        for item, score, shown in own
    ]


def _from_sheet(
    sheet: pd.DataFrame, labelling: Labelling, judged: Mapping[str, Floats]
) -> tuple[dict[str, Floats], int]:
    """Return each model's human scores, and the seed of the draw."""
    for name in (name for name in (TICKET, DRAW, HUMAN) if name not in sheet):
        raise SettingError("human", f"the sheet has no column `{name}`. {nearest(name, sheet)}")
    seeds = sheet[DRAW].astype(TEXT).str.extract(r"^seed (\d+)$")[0].unique()
    if len(seeds) != 1 or pd.isna(seeds[0]):
        raise DataError(
            f"The sheet's `{DRAW}` was changed, or it mixes draws. Restore that column."
        )
    seed, filled = int(seeds[0]), sheet[sheet[HUMAN].notna()].rename(lambda row: row + 1)
    # Several people may have scored one output, on copies of its row.
    scores = (
        pd.Series(numbers(f"`{HUMAN}`", filled[[HUMAN]])[:, 0])
        .groupby(filled[TICKET].to_numpy())
        .mean()
    )
    labelled, found, kept = _parts(scores.index).assign(score=scores.to_numpy()), {}, []
    for name, own in judged.items():
        now = _parts(_tickets(labelling, name, own, seed, slice(None)))
        then = labelled[~labelled.index.duplicated()].reindex(now.index)
        found[name] = then.score.to_numpy(float)
        kept.append((now == then[now.columns])[then.score.notna()])
    if lacking := [name for name, each in found.items() if np.isnan(each).all() and len(scores)]:
        raise DataError(
            f"The sheet has no label for {listed(lacking)}. Give the models the names, and the "
            "items the ids, that they had at the draw."
        )
    same = pd.concat(kept).all()
    if not (same.judge or (same.texts and labelling.shows_outputs)):
        raise DataError(
            "The sheet was drawn for other outputs: the judge's scores and the texts have changed "
            "since, or without ids, the rows' order. Draw and label a new one."
        )
    return found, seed


def _parts(tickets: Iterable[str]) -> pd.DataFrame:
    return (
        pd.Series(list(tickets), dtype=TEXT)
        .str.extract(r"^(t\w+)-(?P<judge>\w+)-(?P<texts>\w+)$")
        .set_index(0)
        .astype(object)
    )


def _scores(
    labelling: Labelling, judged: Mapping[str, Floats], seed: int
) -> tuple[dict[str, Floats], int]:
    if labelling.sheet is not None:
        return _from_sheet(labelling.sheet, labelling, judged)
    models = list(judged)
    if set(labelling.scores) != set(models):
        raise SettingError(
            "human", f"needs a column for each of {listed(models, 20)}, and no other."
        )
    found = {name: np.full(len(labelling.items), np.nan) for name in models}
    for name, column in labelling.scores.items():
        given = column.notna().to_numpy()
        found[name][given] = numbers(f"The human score of `{name}`", column[given].to_frame())[:, 0]
    return found, seed


def with_humans(
    scored: Scored, labelling: Labelling, slices: list[Slice], settings: Settings
) -> tuple[Scored, list[str]]:
    """Add the human scores of the items that have one for every model, and return notes."""
    sample, predictions, metrics = scored
    judged = {name: each.get("values") for name, each in predictions.items()}
    scores, seed = _scores(labelling, judged, settings.seed)
    # People see only the runs that gave an answer, and a failed one scores the same for them.
    drawn = ~np.isnan(list(scores.values())).all(axis=0)
    for name, share in labelling.answered.items():
        answers = np.where(drawn & (share == 0), 0, scores[name])
        scores[name] = share * answers + (1 - share) * settings.failed
    given = ~np.isnan(list(scores.values()))
    if not (rated := np.asarray(given.all(axis=0))).any():
        raise DataError(
            "No item has a human score for every model. Label the same items for all, as on the "
            "sheet that `--draw` writes."
        )
    notes = []
    if partly := int((given.any(axis=0) & ~rated).sum()):
        notes.append(
            f"Not used: the human scores of {counted(partly, 'item')} that lack one for some model."
        )
    sample = replace(sample, rated=rated)
    skipped = _skipped(rated, _order(labelling.items, seed))
    if skipped <= MOST_SKIPPED * rated.sum():
        notes += [f"Of the drawn items, {skipped:,} were skipped."] * bool(skipped)
    elif labelling.sheet is not None:
        sample = replace(sample, unlike_rest="being skipped")
        notes.append(
            f"{counted(skipped, 'drawn item')} before the last labelled one have no label. People "
            "skip the hard ones, so there is no verdict. Label the sheet from the top, without "
            "gaps."
        )
    elif differing := unlike_rest(sample, predictions, slices):
        sample = replace(sample, unlike_rest=differing)
        notes.append(
            f"The labelled items do not look random: they differ from the rest in {differing}. So "
            "there is no verdict, and the figures may be off. Label the items that `--draw` picks."
        )
    else:
        notes.append("heldonce did not draw the labelled items. They look random, and must be so.")
    said = {
        n: replace(each, human=np.where(rated, scores[n], np.nan))
        for n, each in predictions.items()
    }
    return (sample, said, metrics), notes


def _skipped(rated: Mask, order: Integers) -> int:
    """Count the items without a label that the draw puts before the last one that has."""
    return int(np.flatnonzero(rated[order])[-1] + 1 - rated.sum())


def write_draw(labelling: Labelling, scored: Scored, settings: Settings) -> str:
    """Write a row for each drawn item and model, in an order that hides the model. Say what
    next."""
    judged = {name: each.get("values") for name, each in scored[1].items()}
    items, count, seed, path = (
        labelling.items,
        settings.draw or 0,
        settings.seed,
        Path(str(settings.out)),
    )
    known = dict.fromkeys(judged, np.full(len(items), np.nan))
    if count > len(items):
        raise SettingError("draw", f"is {count:,}, and there are {len(items):,} items. Lower it.")
    if labelling.has_labels:
        known, seed = _scores(labelling, judged, seed)
    if count <= (done := int((~np.isnan(list(known.values()))).all(axis=0).sum())):
        raise SettingError(
            "draw", f"counts all items, and {done:,} are labelled already. Raise it."
        )
    rows, parts = _order(items, seed)[:count], []
    for name, own in judged.items():
        texts = labelling.texts.get(name, pd.DataFrame(index=items.index)).iloc[rows]
        keys = {
            "item": items.iloc[rows].to_numpy(),
            TICKET: _tickets(labelling, name, own, seed, rows),
        }
        texts = texts.drop(columns=[*keys, HUMAN, DRAW], errors="ignore").reset_index(drop=True)
        parts.append(
            pd.DataFrame(keys)
            .join(texts)
            .assign(**{HUMAN: known[name][rows], DRAW: f"seed {seed}"})
        )
    sheet = pd.concat(parts).rename_axis("place").sort_values(["place", TICKET])
    for name in sheet.columns.drop(HUMAN):
        # A spreadsheet would run a text that begins like a formula.
        sheet[name] = sheet[name].astype(TEXT).str.replace(r"^(?=\s*[=+@-])", "'", regex=True)
    try:
        sheet.to_csv(path.expanduser(), index=False, mode="x", encoding="utf-8-sig")
    except OSError as error:
        raise SettingError(
            "out", f"cannot write {path}: {error.strerror or error}. Name a new file."
        ) from None
    said = (
        f"Wrote {counted(count, 'item')} to {path}, with a row for each model in a hidden order. "
        f"Fill in `{HUMAN}` from the top, and then run the same comparison with `--human {path}`."
    )
    if not labelling.shows_outputs:
        return (
            f"{said} But it shows no output that is one model's own, so nobody can fill it in yet. "
            "Draw again, and name the outputs' columns with `--show`."
        )
    return (
        f"{said} It shows {listed(sheet.columns[2:-2], 20)}: check that those give no model away."
    )
