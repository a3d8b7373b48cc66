"""The report of `compare`. It is drawn only when asked for, so that `compare` stays fast."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from heldonce.core.inference.slices import Slice
from heldonce.core.prediction import Prediction
from heldonce.core.records import as_stored
from heldonce.core.sample import Sample
from heldonce.errors import SettingError
from heldonce.results.evaluation import Evaluation


@dataclass(frozen=True, eq=False)
class Page:
    result: Evaluation
    sample: Sample
    predictions: Mapping[str, Prediction]
    slices: Sequence[Slice]
    seed: int

    def _drawn(self) -> tuple[Evaluation, str]:
        from heldonce.core.views.describe import describe
        from heldonce.report import outlines
        from heldonce.report.render.html import as_html

        assert self.result.bootstrap is not None
        confidence = self.result.bootstrap.confidence
        views = describe(
            self.sample, self.predictions, slices=self.slices, confidence=confidence, seed=self.seed
        )
        result = as_stored(self.result.with_tables(views.tables).with_notes(*views.notes))
        return result, as_html(result, outlines.page(result, views.drawings, None))

    def written(self, path: Path) -> Evaluation:
        """Write the report, and return the result with its tables and its path."""
        result, page = self._drawn()
        path = path.expanduser().absolute()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(page, encoding="utf-8")
        except OSError as error:
            raise SettingError(
                "report", f"cannot write {path}: {error.strerror}. Name another file."
            ) from None
        return result.with_artifacts(report=str(path))

    def for_notebook(self) -> str:
        from heldonce.report.render.html import embedded

        return embedded(self._drawn()[1])
