"""Characters whose meaning lies in their font or their height on the line."""

import re
from enum import Enum
from functools import lru_cache

UNTICKED, TICKED, BULLET = "☐", "☑", "•"
_UNKNOWN = "\ufffd"

#: A font's characters by their code, as `str.translate` takes them.
Glyphs = dict[int, str]


class Script(Enum):
    LEVEL = "level"
    SUPER = "super"
    SUB = "sub"


def _font(runs: dict[int, str]) -> Glyphs:
    """`runs` gives the characters from each code onwards. Any other is marked as unknown."""
    glyphs = dict.fromkeys(range(0x21, 0x100), _UNKNOWN) | {0x20: " ", 0xA0: " "}
    for first, characters in runs.items():
        glyphs.update(enumerate(characters, first))
    # Writers also spell a code as its Windows-1252 character, or in the private use area.
    windows = {ord(bytes([code]).decode("cp1252", "replace")): glyphs[code] for code in glyphs}
    return windows | glyphs | {0xF000 + code: glyph for code, glyph in glyphs.items()}


_SYMBOL = _font(
    {
        0x21: "!∀#∃%&∋()*+,-./0123456789:;<=>?",
        0x40: "≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_",
        0x60: "‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}~",
        0xA1: "ϒ′≤/∞ƒ♣♦♥♠↔←↑→↓",
        0xB0: "°±″≥×∝∂•÷≠≡≈…|—↵",
        0xC0: "ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉",
        0xD0: "∠∇®©™∏√·¬∧∨⇔⇐⇑⇒⇓",
        0xE0: "◊〈®©™∑",
        0xF1: "〉∫",
    }
)
_FONTS = {
    "symbol": _SYMBOL,
    "symbolmt": _SYMBOL,
    "wingdings": _font(
        {
            0x4A: "☺",
            0x6C: "●○■☐☐☐☐••◆❖•☑",
            0x80: "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿",
            0x9E: "·•",
            0xA1: "○○○◉◉○•☐",
            0xAB: "★",
            0xD8: "➢",
            0xDF: "←→↑↓↖↗↙↘←→↑↓↖↗↙↘←→↑↓↔↕",
            0xFB: "✗✓☑☑",
        }
    ),
    "wingdings 2": _font({0x2A: "☐", 0x4F: "✗✓☑☑☑☑", 0x95: "•••●○○○○◉◉", 0xA1: "•■☐☐"}),
    "wingdings 3": _font({0x21: "←→↑↓", 0x66: "←→↑↓", 0x70: "▲▼△▽◀▶"}),
    "webdings": _font({0x34: "▸", 0x61: "✓", 0x63: "☐", 0x67: "■", 0x6E: "●", 0x72: "✗"}),
    "zapfdingbats": _font({0x33: "✓✓✗✗✗✗", 0x6C: "●○■☐☐☐☐"}),
}
_SCRIPTS = {
    # A raised dot, so that 10 to the power of 2.5 does not read as 10².5.
    Script.SUPER: str.maketrans("0123456789+-−–=().", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾·"),
    Script.SUB: str.maketrans("0123456789+-−–=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎"),
}
# Some writers shift whole lines up or down, to place them on the page.
_PROSE = re.compile(r"[^\W\d]{4}|\d [^\W\d]{2}")


@lru_cache(maxsize=256)
def of_font(name: str) -> Glyphs | None:
    """A symbol font's characters. A font that shows what is typed has none."""
    return _FONTS.get(name.partition("(")[0].strip(" \t'\"").lower())


def scripted(text: str, script: Script) -> str:
    """Raised or lowered text, in characters that cannot join the number before it."""
    if script is Script.LEVEL or _PROSE.search(text) or not any(map(str.isdigit, text)):
        return text
    figures = text.rstrip(". ")
    return figures.translate(_SCRIPTS[script]) + text[len(figures) :]


def list_number(number: int, style: str) -> str:
    """The label of a list's item. `style` is the list's first: 1, a, A, i or I."""
    label = str(number)
    if style in ("a", "A") and 0 < number <= 26:
        label = chr(ord("a") + number - 1)
    elif style in ("i", "I") and 0 < number < 40:
        tens, units = divmod(number, 10)
        label = "x" * tens + ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")[units]
    return f"{label.upper() if style.isupper() else label}."
