import json
import string

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bevinstructor.evaluation.words import r2r_tokenize, split_words

TEXTS = st.text(string.ascii_letters[::9] + "é2_.,'!-“ \t\r\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("You'll", ["you", "'", "ll"]),
        ("2.5", ["2", ".", "5"]),
        ("go,. Stop", ["go", ",", ".", "stop"]),
        ("wait... Then", ["wait", "...", "then"]),
        ("end. . Go", ["end", ". .", "go"]),
        ("Café “x”!", ["café", "“", "x", "”!"]),
        ("a_b __", ["a_b", "_", "_"]),
        (" \r\n", []),
    ],
)
def test_cases_worked_by_hand(text, words):
    assert split_words(text) == words


def test_an_accent_is_one_letter_however_it_is_stored():
    assert r2r_tokenize("Cafe\u0301s") == "caf\u00e9s"


@given(TEXTS)
def test_only_case_and_whitespace_are_lost(text):
    words = split_words(text)
    assert all(word and word == word.strip() for word in words)
    assert "".join("".join(words).split()) == "".join(text.lower().split())


@given(TEXTS)
def test_the_scorers_get_one_line_whatever_the_whitespace(text):
    tokenized = r2r_tokenize(text)
    assert tokenized == " ".join(tokenized.split())
    assert tokenized == r2r_tokenize(text.replace(" ", " \r\n"))


@given(TEXTS)
@example("go,. (on) ... then . . stop")
def test_splitting_piece_by_piece_gives_the_same_tokens(text):
    assert r2r_tokenize(text) == " ".join(split_words(" ".join(text.split())))


def test_it_splits_r2r_as_a_published_speaker_did(real_data):
    routes = {str(route["path_id"]): route for route in json.loads((real_data / "r2r/R2R_train.json").read_bytes())}
    for item in json.loads((real_data / "speaker_outputs/train_outputs.json").read_bytes()):
        # That speaker cuts references to 500 characters.
        assert [r2r_tokenize(text)[:500] for text in routes[item["image_id"]]["instructions"]] == item["refs"]
