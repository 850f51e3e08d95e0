"""Any text as LaTeX that prints it, and that pdflatex compiles with no package."""

import re
import unicodedata

from groundscore.reports.grid import one_line

_GREEK = (
    "αalpha βbeta γgamma δdelta εvarepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu µmu νnu ξxi πpi ρrho σsigma "
    "τtau υupsilon φphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΦPhi ΨPsi ΩOmega"
)
# The math fonts have these in outline everywhere. The text symbols are bitmaps where cm-super is not installed.
_SYMBOLS = (
    "†dagger ‡ddagger §mathsection ¶mathparagraph ≈approx ±pm ×times ↓downarrow ↑uparrow →rightarrow ←leftarrow "
    "≥geq ≤leq ≠neq ∞infty ·cdot"
)
_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{entry[0]: rf"\ensuremath{{\{entry[1:]}}}" for entry in f"{_GREEK} {_SYMBOLS}".split()},
    # LaTeX knows these, but refuses them in its default font encoding.
    **{character: rf"{{\fontencoding{{T1}}\selectfont {character}}}" for character in "ÐðÞþĐđŊŋĄąĘęĮįŲųǪǫ«»‹›„‚˛"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": "{`}",
    '"': "''",
    "–": "--",
    "−": "$-$",
}
_COMMAND = r"\groundscorechar"
# Whether a character can be printed depends on the engine and on the paper's packages, so LaTeX itself is asked.
_DEFINITION = (
    rf"\def{_COMMAND}#1#2{{\ifdefined\Umathchar#1\else\ifcsname u8:\detokenize{{#1}}\endcsname#1\else#2\fi\fi}}"
)


def escape(text: str) -> str:
    # Two hyphens would join into a dash.
    pieces = re.split(r"(?<=-)(?=-)", unicodedata.normalize("NFC", one_line(text)))
    return "{}".join("".join(map(_character, piece)) for piece in pieces)


def _character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isascii() or "À" <= character <= "ÿ":
        return character
    without_accents = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    stand_in = escape(without_accents or f"[U+{ord(character):04X}]")
    return f"{_COMMAND}{{{character}}}{{{stand_in}}}"


def definitions_for(latex: str) -> list[str]:
    """The lines that must come before this escaped text."""
    if _COMMAND not in latex:
        return []
    return ["% A character that this document cannot print is replaced by the second argument.", _DEFINITION]
