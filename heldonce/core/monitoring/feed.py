"""The feed rules: is a window unlike every healthy one so far?

Drift asks whether a distribution moved, and seasons move it all the time. These rules learn how
far the reference's own windows differ, and go on learning from each window that they accept.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Literal

from scipy.special import bdtrc

from heldonce.core.monitoring.drift_bins import percent
from heldonce.core.monitoring.profiles import Profile, Traits
from heldonce.core.monitoring.windows import DAY, Gap
from heldonce.errors import counted, listed

FeedKind = Literal["missing", "blank", "stuck", "jump", "volume", "expectation", "skew"]

FEWEST_ROWS, FEWEST_WINDOWS = 10, 10
BY_CHANCE = 1e-6
MORE_BLANK = 0.2
LARGER_MOVE, OTHER_SCALE = 2.5, 3
# A spread this many times beyond all those of so many windows is that of another unit.
OTHER_SPREAD, FEWEST_SPREADS = 5, 4
FEWER_ROWS = 5
LONGER_GAP = 3
# A column may rest at its usual value for so many times its longest run in the reference.
LONGER_REST = 4
# A measurement has more values than this, and is constant in at most this share of windows.
MANY_VALUES, HARDLY_EVER = 20, 0.05


@dataclass(frozen=True)
class FeedFinding:
    """`column` is None where the whole window is meant. `outage` says that rows stopped coming, and
    `share` is that of the rows that are blank."""

    column: str | None
    kind: FeedKind
    message: str
    outage: bool = field(default=False, kw_only=True)
    share: float = field(default=0.0, kw_only=True)


@dataclass
class _Column:
    """What the healthy windows have shown of one column."""

    name: str
    traits: Traits
    windows: int = 0
    most_blank: float = 0.0
    constant: Counter[str] = field(default_factory=Counter)
    largest_move: float = 0.0
    lowest: float = inf
    highest: float = -inf
    narrowest: float = inf
    widest: float = 0.0
    last: Sequence[float] | None = None
    # How many windows ago `last` was, leaving out those of a jump; and the latest of those.
    age: int = 0
    strayed: Sequence[float] | None = None
    # The rows of the latest windows that held the usual value alone, and whether that is accepted.
    resting: int = 0
    may_rest: bool = False

    def learn(self, profile: Profile, rows: int) -> None:
        self.windows += 1
        self.most_blank = max(self.most_blank, 1 - profile.filled / rows)
        if profile.only is not None and profile.only != self.traits.usual:
            self.constant[profile.only] += 1
        if now := profile.quantiles:
            if self.last and not self.strayed:
                self.largest_move = max(self.largest_move, abs(now[2] - self.last[2]) / self.age)
            self.lowest, self.highest = min(self.lowest, now[2]), max(self.highest, now[2])
            spread = now[3] - now[1]
            self.narrowest, self.widest = min(self.narrowest, spread), max(self.widest, spread)
            self.last, self.age, self.strayed = now, 0, None

    def accept(self, profile: Profile, rows: int) -> None:
        """Take a window as normal, whatever it shows. Its jump is no measure of usual moves."""
        self.last = None
        self.may_rest |= self.resting > 0
        self.learn(profile, rows)

    def finding(self, profile: Profile, rows: int, usual_size: bool) -> FeedFinding | None:
        blank, name = 1 - profile.filled / rows, self.name
        rests = profile.only is not None and profile.only == self.traits.usual
        self.resting = self.resting + profile.filled if rests else 0
        newly_empty = not profile.filled and self.most_blank**rows < BY_CHANCE
        by_chance = bdtrc(rows - profile.filled - 1, rows, self.most_blank) >= BY_CHANCE
        if (blank > self.most_blank + MORE_BLANK and not by_chance) or newly_empty:
            said = f"is blank in {percent(blank)} of rows, and was in {percent(self.most_blank)}"
            return FeedFinding(name, "blank", f"`{name}` {said} at most.", share=blank)
        if self._is_stuck(profile, usual_size):
            said = f"is stuck at one value in all {profile.filled:,} rows"
            value = listed([profile.only])
            return FeedFinding(name, "stuck", f"`{name}` used to vary, and {said} ({value}).")
        if self.last and profile.quantiles and self._has_jumped(profile):
            self.strayed, self.age = profile.quantiles, self.age - 1
            said = f"a median of {profile.quantiles[2]:,.4g}, from {self.last[2]:,.4g}"
            return FeedFinding(name, "jump", f"`{name}` jumped as if to another unit ({said}).")
        if usual_size and (spread := self._other_spread(profile)):
            said = f"its middle half spans {spread:,.4g}, and spanned {self.widest:,.4g} at most"
            return FeedFinding(name, "jump", f"`{name}` jumped as if to another unit ({said}).")
        return None

    def _other_spread(self, profile: Profile) -> float | None:
        """A column that is centred on 0 keeps its median in any unit."""
        known = self.windows >= FEWEST_SPREADS and 0 < self.narrowest < inf
        if not known or not profile.quantiles or profile.filled < 5 * FEWEST_ROWS:
            return None
        spread = profile.quantiles[3] - profile.quantiles[1]
        usual = self.narrowest / OTHER_SPREAD <= spread <= self.widest * OTHER_SPREAD
        return None if usual else spread

    def _is_stuck(self, profile: Profile, usual_size: bool) -> bool:
        if profile.only is None or self.traits.commonest_share**profile.filled > BY_CHANCE:
            return False
        if self.resting:
            return not self.may_rest and self.resting > LONGER_REST * self.traits.longest_run
        if profile.only in self.constant:
            return False
        if profile.filled > 2 * self.traits.longest_run:
            return True
        allowed = HARDLY_EVER * self.windows * (self.traits.distinct > MANY_VALUES)
        return usual_size and self.windows >= FEWEST_WINDOWS and self.constant.total() <= allowed

    def _has_jumped(self, profile: Profile) -> bool:
        now, last = profile.quantiles, self.last
        assert now is not None and last is not None
        # A column that never varied, such as the year, shows nothing of how far it may move.
        if self.traits.distinct < 2 or profile.filled < FEWEST_ROWS:
            return False
        seen_before = self.lowest <= now[2] <= self.highest
        # Whole numbers may be a calendar's, which starts again; and a mended feed jumps back.
        if seen_before and (self.traits.whole_numbers or self._is_far(self.strayed, now, 1)):
            return False
        return self._is_far(last, now, self.age)

    def _is_far(self, before: Sequence[float] | None, now: Sequence[float], windows: int) -> bool:
        if before is None or abs(now[2] - before[2]) <= LARGER_MOVE * self.largest_move * windows:
            return False
        lower, upper = sorted((before, now), key=lambda each: each[2])
        narrow, wide = sorted(each[4] - each[0] for each in (before, now))
        # An amount that starts at 0 overlaps itself in any unit, so there the spread tells.
        rescaled = lower[3] < upper[1] and 0 < OTHER_SCALE * narrow < wide
        return lower[4] < upper[0] or (rescaled and self.traits.usual is None)


class Feed:
    """Give it the reference's windows with `learn`, and then each fresh one with `check`."""

    def __init__(self, traits: Mapping[str, Traits], *, by_calendar: bool, gap: float) -> None:
        """`gap` is the reference's longest time without a row."""
        self._columns = [_Column(name, each) for name, each in traits.items()]
        self._by_calendar, self.longest_gap = by_calendar, gap
        self._windows = self._rows = self._silence = self._longest_silence = 0
        self._fewest = inf

    def learn(self, profiles: Mapping[str, Profile], rows: int, *, whole: bool) -> None:
        """A window is not `whole` if only part of its period is covered."""
        for column in self._columns:
            column.age += 1
            if rows and (whole or rows >= FEWEST_ROWS):
                column.learn(profiles[column.name], rows)
        if whole:
            self._silence = 0 if rows else self._silence + 1
            self._count(rows)

    def check(
        self,
        profiles: Mapping[str, Profile],
        rows: int,
        *,
        whole: bool,
        gap: Gap | None = None,
        absent: Collection[object] = (),
        accepted: Collection[tuple[str | None, str]] = (),
    ) -> list[FeedFinding]:
        """What a finding is about is not learnt from, so a fault never becomes the new normal,
        unless its column and kind are `accepted`."""
        usual_size = 2 * rows * self._windows >= self._rows
        found = self._volume(rows, gap, (None, "volume") in accepted) if whole else []
        for column in self._columns:
            column.age += 1
            profile = profiles.get(column.name)
            if profile is None or rows < FEWEST_ROWS or column.name in absent:
                continue
            if finding := column.finding(profile, rows, usual_size):
                found.append(finding)
                if (column.name, finding.kind) in accepted:
                    column.accept(profile, rows)
            elif usual_size:
                column.learn(profile, rows)
        return found

    def _volume(self, rows: int, gap: Gap | None, accepted: bool) -> list[FeedFinding]:
        self._silence, said = 0 if rows else self._silence + 1, None
        usual = self._rows / max(self._windows, 1)
        if self._silence > 2 * self._longest_silence and self._silence * usual >= FEWEST_ROWS:
            said = "No rows arrived."
        elif gap and self._is_outage(gap, usual):
            said = f"No rows arrived for {span(gap.length)}."
        if said and self._by_calendar:
            return [FeedFinding(None, "volume", said, outage=True)]
        if self._by_calendar and 0 < FEWER_ROWS * rows < self._fewest < inf:
            said = f"Only {counted(rows, 'row')} arrived. The fewest before were {self._fewest:,}."
            if accepted:
                self._windows, self._rows, self._fewest = 1, rows, rows
            return [FeedFinding(None, "volume", said)]
        if rows:
            self._count(rows)
            self.longest_gap = max(self.longest_gap, gap.length if gap else 0)
        return []

    def _is_outage(self, gap: Gap, usual_rows: float) -> bool:
        share = gap.length / gap.window
        matters = FEWER_ROWS * share >= 1 and share * usual_rows >= FEWEST_ROWS
        return matters and gap.length > LONGER_GAP * self.longest_gap

    def _count(self, rows: int) -> None:
        self._windows, self._rows = self._windows + 1, self._rows + rows
        self._fewest = min(self._fewest, rows or inf)
        self._longest_silence = max(self._longest_silence, self._silence)


def span(microseconds: float) -> str:
    hours = round(24 * microseconds / DAY)
    return counted(hours, "hour") if hours < 48 else counted(round(hours / 24), "day")
