"""A symbol as people type it, such as ω, β* or α_c, and its TeX."""

import re
import unicodedata

GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
SYMBOL = re.compile(rf"([A-Za-z{GREEK}])(?:_([A-Za-z0-9{GREEK}]{{1,12}}))?([*']?)")


def tex(symbol: str) -> str:
    match = SYMBOL.fullmatch(symbol)
    assert match is not None  # a model that says otherwise is refused
    letter, index, mark = match.groups("")
    below = f"_{{{index}}}" if len(index) > 1 else f"_{index}" if index else ""
    text = letter + below + mark.replace("*", "^*")
    return "$" + re.sub(f"([{GREEK}])(?=(\\w?))", _command, text) + "$"


def _command(match: re.Match[str]) -> str:
    name = unicodedata.name(match[1]).split()[-1].replace("LAMDA", "LAMBDA")
    return "\\" + (name.lower() if match[1].islower() else name.title()) + " " * match[2].isalpha()
