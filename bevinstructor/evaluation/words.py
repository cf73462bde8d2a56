"""The R2R splitter, which the field applies to texts before scoring them."""

import re
import string
import unicodedata
from functools import lru_cache

_RUNS = re.compile(r"\w+|\W+")
_SPACE_BEFORE_MARK = re.compile(r" \W")
_PUNCTUATION = frozenset(string.punctuation)


def collapse_whitespace(text: str) -> str:
    """One space between words and none at the ends. Line ends of every kind count as whitespace."""
    return " ".join(text.split())


def split_words(text: str) -> list[str]:
    """Lower-case words and punctuation marks.

    Two oddities are kept, as published scores depend on them: full stops alone (`...`) stay one token, and so
    does punctuation with whitespace inside (`. .`).
    """
    words: list[str] = []
    for run in _RUNS.findall(text):
        word = run.strip().lower()
        if set(word) <= _PUNCTUATION and set(word) != {"."}:
            words.extend(word)
        else:
            words.append(word)
    return words


def r2r_tokenize(text: str) -> str:
    """The text as the scorers read it: its tokens, with a space between them."""
    pieces = unicodedata.normalize("NFC", text).split()  # the splitter would cut a word at a separate accent
    if _SPACE_BEFORE_MARK.search(line := " ".join(pieces)):  # only then can a token reach across a space
        return " ".join(split_words(line))
    return " ".join(map(_tokenize_piece, pieces))


@lru_cache(maxsize=2**16)
def _tokenize_piece(piece: str) -> str:
    return " ".join(split_words(piece))
