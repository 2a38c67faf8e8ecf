"""Text in any script as tokens that a transcriber and a recogniser would spell alike."""

import unicodedata

# Scripts with no spaces between words, in which each character is a token.
_UNSPACED = (
    *("CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC", "BOPOMOFO", "YI "),
    *("THAI", "LAO ", "TAI ", "NEW TAI", "KHMER", "MYANMAR", "TIBETAN", "JAVANESE", "BALINESE"),
)
_APOSTROPHES = "'’ʼ`"


class _Folding(dict[int, str]):
    """A table for `str.translate` that fills itself as characters turn up."""

    def __missing__(self, code: int) -> str:
        char, category = chr(code), unicodedata.category(chr(code))
        if char in _APOSTROPHES or category in ("Mn", "Cf"):
            folded = ""
        elif category[0] not in "LNM":
            folded = " "
        elif unicodedata.name(char, "").startswith(_UNSPACED):
            folded = f" {char} "
        else:
            # Turkish capitals do not say which of its two i's they are.
            folded = str(unicodedata.decimal(char, char)).replace("ı", "i")
        self[code] = folded
        return folded


_FOLDING = _Folding()


def tokens(text: str) -> list[str]:
    """Words without case, accents or punctuation."""
    return unicodedata.normalize("NFKD", text).casefold().translate(_FOLDING).split()


def is_unspaced(char: str) -> bool:
    """Whether a character belongs to a script with no spaces between words, or to its punctuation."""
    return unicodedata.name(char, "").startswith((*_UNSPACED, "FULLWIDTH"))
