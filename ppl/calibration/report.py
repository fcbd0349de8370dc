"""What `calibrate` returns."""

from __future__ import annotations

import functools
import html
from typing import Any

import numpy as np

from ppl.calibration.ranks import RANKS, SHARES, Uniformity, cumulative_counts, pattern_of
from ppl.diagnosis import plots

FALSE_ALARMS = 0.01
"""The most that the chance may be that any variable of a right model fails."""
_MOST_PANELS, _MOST_LINES = 12, 50


class Calibration:
    """A verdict for each variable. It is true if all pass."""

    def __init__(self, ranks: Any, diagnostics: Any, notes: list[str]) -> None:
        import pandas

        self.ranks = ranks
        """Of the true values, from 0 to 99: an xarray dataset with the dimension `simulation`."""
        self.diagnostics = diagnostics
        """A row for each fit, as from `sample_many`."""
        self.notes = notes
        self._test = Uniformity(ranks.sizes["simulation"])
        self._columns = {name: x.values.reshape(len(x), -1) for name, x in ranks.items() if x.size}
        self._extremes = {name: self._test.extremes(x) for name, x in self._columns.items()}
        index = pandas.Index(list(self._columns), name="variable")
        self.table = pandas.DataFrame(list(map(self._verdict, self._columns)), index)
        """A row for each variable, with its worst element and how that one's posterior errs."""

    def _tests(self, name: str) -> int:
        """Variables share the false alarms equally, and so do the elements of each."""
        return len(self._columns) * self._columns[name].shape[1]

    def _verdict(self, name: str) -> dict[str, Any]:
        array, worst = self.ranks[name], int(self._extremes[name].argmin())
        p_value = min(self._test.p_value(self._extremes[name][worst]) * self._tests(name), 1.0)
        places = zip(array.dims[1:], np.unravel_index(worst, array.shape[1:]), strict=True)
        labels = [str(array.get_index(dim)[place]) for dim, place in places]
        passes = p_value > FALSE_ALARMS
        return {
            "verdict": "pass" if passes else "fail",
            "p_value": p_value,
            "element": f"{name}[{', '.join(labels)}]" if labels else name,
            "posterior": "" if passes else pattern_of(self._columns[name][:, worst]),
        }

    @property
    def passed(self) -> bool:
        return bool((self.table["verdict"] == "pass").all())

    def __bool__(self) -> bool:
        return self.passed

    def _headline(self) -> str:
        failed = self.table.index[self.table["verdict"] == "fail"].tolist()
        outcome = f"{', '.join(map(repr, failed))} failed" if failed else "every variable passed"
        return f"In {self._test.count:,} simulations, {outcome}."

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:.2g}".format)
        return "\n\n".join([self._headline(), table, *self.notes])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in self.notes)
        table = self.table.to_html(float_format="{:.2g}".format)
        return f"<p><b>{html.escape(self._headline())}</b></p>{table}{notes}"

    def plot(self, var_names: Any = None) -> Any:
        """Return a Matplotlib figure of how far each element's ranks are from uniform.

        A line that leaves the band fails. By default it shows up to 12 variables, the worst first.
        """
        if var_names is None:
            var_names = self.table.sort_values("p_value", kind="stable").index[:_MOST_PANELS]
        rows = self.table.loc[[var_names] if isinstance(var_names, str) else list(var_names)]
        band = functools.cache(self._test.band)
        panels = []
        for name, row in rows.iterrows():
            title = f"{name}: {row['posterior'] or row['verdict']}".replace("$", r"\$")
            limits = band(FALSE_ALARMS / self._tests(name))
            panels.append((title, functools.partial(self._panel, name, limits)))
        return plots.figure(panels)

    def _panel(self, name: str, limits: tuple[np.ndarray, np.ndarray], axes: Any) -> None:
        def excess(counts: np.ndarray) -> np.ndarray:
            return np.pad(counts / self._test.count - SHARES, 1)

        shares, shown = np.arange(RANKS + 1) / RANKS, self._extremes[name].argsort()[:_MOST_LINES]
        axes.fill_between(shares, *map(excess, limits), color="0.9")
        worst, *others = cumulative_counts(self._columns[name][:, shown])
        for counts in others:
            axes.plot(shares, excess(counts), color="0.6", linewidth=0.5)
        axes.plot(
            shares, excess(worst), color="C0" if self.table.loc[name, "verdict"] == "pass" else "C3"
        )
        axes.set(xlabel="rank of the true value", ylabel="share of ranks below, less uniform")
