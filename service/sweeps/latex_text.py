"""Any text as LaTeX that pdflatex sets with its default fonts, and with no package."""

import re
import unicodedata

_TEXT = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # Braces keep these from being read as an argument of the command before them.
    **{character: f"{{{character}}}" for character in "[]*`"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': "''", "–": "--", "—": "---", "…": r"\dots{}"},
    **{"‘": "`", "’": "'", "“": "``", "”": "''", "ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}"},
    **{"Œ": r"\OE{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "ı": r"\i{}"},
    **{"−": "$-$", "°": r"$^\circ$", "′": "$'$"},
}
_SYMBOLS = {
    **{"≥": "geq", "≤": "leq", "≠": "neq", "≈": "approx", "±": "pm", "×": "times", "÷": "div", "·": "cdot"},
    **{"→": "to", "←": "gets", "∞": "infty", "√": "surd", "∇": "nabla", "∂": "partial", "∑": "Sigma", "‖": "Vert"},
    **{"ℓ": "ell", "ς": "varsigma", "ϵ": "epsilon", "ϕ": "phi"},
}
# These Greek letters look like Latin ones, and have no command.
_GREEK_AS_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def escaped(text: str) -> str:
    """A character that the fonts lack is shown by its code, as in [U+5B66]."""
    return "".join(map(_character, unicodedata.normalize("NFC", text))).replace("$$", "${}$")


def with_powers(text: str) -> str:
    """For figures: 2e-5 becomes 2×10⁻⁵."""
    powers = re.sub(r"(?<![\w.])(-?[\d.]+)e(-?\d+)\b", r"${\1}{\\times}10^{\2}$", escaped(text))
    return powers.replace("${1}{\\times}", "$")


def _character(character: str) -> str:
    if known := _TEXT.get(character) or _GREEK_AS_LATIN.get(character):
        return known
    if character in _SYMBOLS:
        return f"$\\{_SYMBOLS[character]}$"
    if character.isspace():
        return " "
    if character.isascii() and character.isprintable():
        return character
    if "α" <= character <= "ω" or ("Α" <= character <= "Ω" and character.isalpha()):
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.capitalize() if character.isupper() else name.lower()}$"
    return _composed(character) or f"{{[}}U+{ord(character):04X}{{]}}"


def _composed(character: str) -> str | None:
    """Accented letters, subscripts, superscripts and variants, from what Unicode says they are made of."""
    parts = unicodedata.normalize("NFKD", character)
    base, marks = parts[0], parts[1:]
    if base.isascii() and base.isalpha() and marks in _ACCENTS:
        return f"\\{_ACCENTS[marks]}{{{base}}}"
    if parts == character or any(map(unicodedata.combining, parts)):
        return None
    plain, kind = "".join(map(_character, parts)), unicodedata.decomposition(character).split(" ")[0]
    return {"<sub>": rf"\textsubscript{{{plain}}}", "<super>": rf"\textsuperscript{{{plain}}}"}.get(kind, plain)
