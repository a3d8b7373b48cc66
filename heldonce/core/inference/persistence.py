"""How uncertain a mean over time is, when nobody knows for how long its errors persist.

A series is taken as noise plus a level that wanders and returns. Neither the level's share nor its
memory can be estimated well, so each pair on a grid is weighed by how well it explains the series'
cosine transform (after Müller and Watson). A tail probability is the average over that grid.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from heldonce.core.arrays import Floats

# These were chosen so that independent rows keep the power that ten blocks gave them. The memory
# goes from one step to most of the series, and longer ones count a little more.
INDEPENDENT, LONGEST, TILT = 0.85, 0.7, 0.2
_SHARES = np.array([0.03, 0.06, 0.12, 0.25, 0.45, 0.7, 0.9, 0.98])
# Where horizons overlap: the share of the noise that they have in common, and how fast it fades.
_OVERLAPS = [(0.0, 1), *((share, power) for share in (0.3, 0.6, 0.9) for power in (1, 2))]


def ar1_mean_variance(steps: Floats | float, rho: Floats | float) -> Floats:
    """Return the variance of a mean of so many steps of AR(1), as a share of one step's."""
    count = np.maximum(steps, 1)
    longer = 2 * rho / (1 - rho) * (1 - (1 - rho**count) / (count * (1 - rho)))
    return np.asarray((1 + longer) / count)


@dataclass(frozen=True, eq=False)
class Persistence:
    """One entry a model of the series: its weight, and the variance that it gives the mean."""

    weights: Floats
    variances: Floats
    steps: int

    @classmethod
    def of(cls, series: Floats, overlap: float = 1.0) -> "Persistence":
        """Steps that are less than `overlap` apart are known to share some of their noise."""
        from scipy.fft import dct

        steps = len(series)
        memories = np.geomspace(1, max(LONGEST * steps, 2), 8)
        memory, share = (each.ravel() for each in np.meshgrid(memories, _SHARES))
        prior = np.r_[INDEPENDENT, (1 - INDEPENDENT) * memory**TILT / np.sum(memory**TILT)]
        share, rho = np.r_[0, share][:, None], np.r_[0, np.exp(-1 / memory)][:, None]
        angles = np.pi * np.arange(1, steps) / steps
        spectra = 1 - share + share * (1 - rho**2) / (1 - 2 * rho * np.cos(angles) + rho**2)
        of_mean = ((1 - share) / steps + share * ar1_mean_variance(steps, rho))[:, 0]
        if overlap > 1:
            lags = np.arange(1, min(int(np.ceil(overlap)), steps))
            shared = np.array([s * (1 - lags / overlap) ** p for s, p in _OVERLAPS])
            spectra = np.r_[1 + 2 * shared @ np.cos(np.outer(lags, angles)), spectra[1:]]
            of_mean = np.r_[(1 + 2 * shared @ (1 - lags / steps)) / steps, of_mean[1:]]
            prior = np.r_[np.full(len(shared), INDEPENDENT / len(shared)), prior[1:]]
        variances = np.maximum((dct(series, norm="ortho")[1:] ** 2 / spectra).mean(axis=1), 1e-300)
        fit = np.log(prior) - np.log(spectra).sum(axis=1) / 2 - (steps - 1) / 2 * np.log(variances)
        weights = np.exp(fit - fit.max())
        return cls(weights / weights.sum(), variances * of_mean, steps)

    def reach(self, tail: float) -> float:
        """Return the error of the series' own mean that is exceeded with this chance."""
        from scipy.optimize import brentq

        scale = float(np.sqrt(self.weights @ self.variances))

        def excess(power: float) -> float:
            scaled = scale * np.exp(power) / np.sqrt(self.variances)
            return float(stdtr(self.steps - 1, -scaled) @ self.weights) - tail

        return scale * float(np.exp(brentq(excess, -30, 30, xtol=1e-9)))
