"""How the parts of a variable's line are written: as plain text, or as LaTeX."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

# Outside `\text`, since MathJax reads no command within it.
_SYMBOLS = {x: "\\" + x for x in "_%#&${}"} | {x: f"{{{x}}}" for x in "<>|"}
_SYMBOLS |= {"\\": r"\backslash{}", "~": r"{\sim}", "^": r"{\wedge}"}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
_CAPITALS = (
    "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P Sigma Sigma T Upsilon Phi X Psi Omega"
)
_SYMBOLS |= {
    chr(ord(first) + i): rf"{{\{name}}}" if name[1:] else rf"\text{{{name}}}"
    for first, names in (("\N{GREEK SMALL LETTER ALPHA}", _GREEK), ("\u0391", _CAPITALS))
    for i, name in enumerate(names.split())
}
_SYMBOL = re.compile(f"([{re.escape(''.join(_SYMBOLS))}])")


class Plain:
    follows, dots = "~", "..."
    _comma = ", "

    def name(self, name: str) -> str:
        return name

    def function(self, name: str) -> str:
        return name

    def number(self, value: float) -> str:
        return f"{value:.4g}"

    def series(self, parts: Iterable[str]) -> str:
        return self._comma.join(parts)

    def array(self, shape: Iterable[object]) -> str:
        return f"<array {' x '.join(map(str, shape))}>"


class Latex(Plain):
    """For math mode with amsmath, in TeX, MathJax and KaTeX alike."""

    follows, dots = r"\sim", r"\ldots"
    _comma = ",~"

    def name(self, name: str) -> str:
        letters = unicodedata.normalize("NFKC", name)  # subscripts, and variants of Greek letters
        parts = _SYMBOL.split("".join(x if x.isprintable() else " " for x in letters))
        return "".join(_SYMBOLS.get(part) or rf"\text{{{part}}}" for part in parts if part)

    def function(self, name: str) -> str:
        is_word = name.isascii() and name.isalnum()
        return rf"\operatorname{{{name}}}" if is_word else self.name(name)

    def number(self, value: float) -> str:
        text = super().number(value).replace("inf", r"\infty").replace("nan", r"\text{NaN}")
        return re.sub(r"e([+-]\d+)", lambda power: rf" \cdot 10^{{{int(power[1])}}}", text)

    def array(self, shape: Iterable[object]) -> str:
        extents = r" \times ".join(map(str, shape))
        return rf"\langle\text{{array }}{extents}\rangle"


def notation_for(formatting: str) -> Plain:
    """PyMC once had "plain_with_params" and "latex_with_params" too, and still takes them."""
    kind = {"plain": Plain, "latex": Latex}.get(str(formatting).removesuffix("_with_params"))
    if kind is None:
        raise ValueError(f'`formatting` must be "plain" or "latex", not {formatting!r}')
    return kind()
