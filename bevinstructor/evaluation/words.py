"""The R2R splitter, which the field applies to texts before scoring them."""

import re
import string
import unicodedata

_RUNS = re.compile(r"\w+|\W+")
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
    composed = unicodedata.normalize("NFC", text)  # the splitter would cut a word at a separate accent
    return " ".join(split_words(collapse_whitespace(composed)))
