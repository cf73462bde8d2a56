"""Text from BERT's token ids, for route files that hold nothing else."""

from pathlib import Path
from typing import Any

from tokenizers import BertWordPieceTokenizer

from bevinstructor.data.routes import Decode, EntryError
from bevinstructor.errors import InputError

SIZE = 30522
SPECIAL = {"[PAD]": 0, "[UNK]": 100, "[CLS]": 101, "[SEP]": 102}
GIVE = "Give --vocab the vocab.txt of bert-base-uncased"


def _refuse(ids: Any) -> str:
    raise EntryError(f" has token ids but no text. {GIVE}, to turn them back into words.")


def read_vocabulary(path: Path | None) -> Decode:
    """The text comes back in lower case, without its unknown words. With no file, token ids are refused."""
    if path is None:
        return _refuse
    try:
        words = path.read_text(encoding="utf-8-sig").rstrip().split("\n")
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path}: {error}. {GIVE}.") from None
    # The cased and multilingual vocabularies have the same special tokens, and would give other words.
    if len(words) != SIZE or any(words[place] != token for token, place in SPECIAL.items()):
        raise InputError(
            f"{path} is not BERT's uncased vocabulary of {SIZE} lines, with [CLS] on line 102: it has {len(words)} "
            f"lines. {GIVE}."
        )
    tokenizer = BertWordPieceTokenizer({word: place for place, word in enumerate(words)})

    def decode(ids: Any) -> str:
        if not (isinstance(ids, list) and all(type(token) is int and 0 <= token < SIZE for token in ids)):
            raise EntryError(f" has the token ids {ids!r:.60}. Give a list of whole numbers from 0 to {SIZE - 1}.")
        return tokenizer.decode(ids).replace(" ' ", "'").replace(" - ", "-")

    return decode
