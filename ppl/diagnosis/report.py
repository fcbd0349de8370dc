"""What `explain` returns."""

from __future__ import annotations

import html
import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ppl.diagnosis import plots
from ppl.diagnosis.evidence import Evidence

_TITLES = {
    "improper": "The posterior is probably improper",
    "stuck": "A chain is stuck",
    "label_switching": "Labels switch",
    "modes": "The posterior has several modes",
    "not_identified": "Parameters are not identified",
    "funnel": "The posterior is a funnel",
    "domain": "A parameter leaves its domain",
    "prior_bound": "The posterior is piled against a bound",
    "prior_conflict": "The posterior is far from its prior",
    "divergences": "Trajectories diverge",
    "slow_mixing": "The chains mix slowly",
    "too_few_draws": "There are too few draws",
    "tempering": "Tempering is not to be trusted",
    "approximation": "The approximation is poor",
}
_ALL_CLEAR = "Nothing to report."
_WIDTH = 88


@dataclass(frozen=True)
class Finding:
    """One cause of trouble. Programs should go by `kind`, the names and `figures`, not the text."""

    kind: str
    variables: tuple[str, ...]
    elements: tuple[str, ...]
    """With their labels, such as `theta[Choate]`; the most telling first."""
    message: str
    advice: str
    figures: dict[str, float] = field(default_factory=dict)
    _panel: plots.Panel | None = field(default=None, repr=False, compare=False)

    @property
    def title(self) -> str:
        return _TITLES[self.kind]


def finding(
    evidence: Evidence,
    kind: str,
    columns: Iterable[int],
    message: str,
    advice: str,
    panel: plots.Panel | None = None,
    **figures: Any,
) -> Finding:
    columns = list(columns)
    variables = tuple(dict.fromkeys(map(evidence.columns.variable, columns)))
    elements = tuple(map(evidence.columns.label, columns))
    numbers = {name: float(x) for name, x in figures.items()}
    return Finding(kind, variables, elements, message, advice, numbers, panel)


@dataclass(frozen=True, repr=False)
class Explanation:
    """The findings, gravest first. It is false, and empty, if there are none."""

    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    """What was checked, and remarks that call for no action."""
    _overview: plots.Panel | None = field(default=None, compare=False)

    def __len__(self) -> int:
        return len(self.findings)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __getitem__(self, index: int) -> Finding:
        return self.findings[index]

    def __repr__(self) -> str:
        def wrapped(text: str, indent: str = "") -> str:
            plain = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
            lines = textwrap.wrap(plain, _WIDTH - len(indent), break_on_hyphens=False)
            return "\n".join(indent + line for line in lines)

        blocks = [
            f"{n}. {x.title}\n{wrapped(x.message, '   ')}\n{wrapped(f'Try: {x.advice}', '   ')}"
            for n, x in enumerate(self.findings, 1)
        ]
        return "\n\n".join([*(blocks or [_ALL_CLEAR]), *map(wrapped, self.notes)])

    def _repr_html_(self) -> str:
        def marked(text: str) -> str:
            return re.sub(r"`([^`]*)`", r"<code>\1</code>", html.escape(text))

        items = "".join(
            f"<li><b>{x.title}</b><p>{marked(x.message)}</p>"
            f"<p><i>Try:</i> {marked(x.advice)}</p></li>"
            for x in self.findings
        )
        body = f"<ol>{items}</ol>" if items else f"<p><b>{_ALL_CLEAR}</b></p>"
        notes = "".join(f"<p><small>{marked(note)}</small></p>" for note in self.notes)
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}{notes}</div>'

    def plot(self) -> Any:
        """Return a Matplotlib figure with a panel for each finding, or else R-hat against ESS."""
        panels = [(x.title, x._panel) for x in self.findings if x._panel is not None]
        if not panels and self._overview is not None:
            panels = [("Every element", self._overview)]
        if not panels:
            raise ValueError("there is nothing to plot: the draws were too few, or not of chains")
        return plots.figure(panels)
