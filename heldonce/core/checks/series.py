"""How the rows of a forecast lie in time: the step, gaps, and series that are short or flat."""

from heldonce.core.checks.checked import Checked, check
from heldonce.core.checks.finding import Finding
from heldonce.core.series import Panel
from heldonce.core.splitting.origins import axes_of
from heldonce.errors import counted


@check(place=5, only="forecast")
def series(e: Checked) -> Finding:
    layout, codes, ticks = axes_of(e.data.sample)
    panel, doubts = Panel(codes, ticks), []
    said = [f"{counted(len(panel.starts), 'series')}, in steps of {layout.grid.step}."]
    if gaps := panel.size - len(ticks):
        doubts.append(
            f"Steps without a row: {gaps:,} of {panel.size:,}. They are not scored, and a lag that "
            "falls on one takes the value a season before. If no row means 0, add those rows."
        )
    if layout.by_ends and e.spec.forecast and not e.spec.forecast.align:
        doubts.append(
            f"All series begin at the same `{layout.time}` and many end early, so each is taken to "
            "count its own time, and is held out at its own end. Confirm that with `forecast: "
            "{align: ends}`. If they share one calendar, set `calendar`, since a model could "
            "otherwise learn one series' future from another."
        )
    start = ticks[e.scored].min(initial=ticks.max())
    if late := int((panel.first >= start).sum()):
        said.append(f"{late:,} begin in the holdout, and count from the first origin after that.")
    if early := int((panel.first + panel.lengths <= start).sum()):
        said.append(f"{early:,} end before the holdout, and only serve to train.")
    count = gaps + late + early
    return Finding("series", "warned" if doubts else "passed", count, " ".join(said + doubts))
