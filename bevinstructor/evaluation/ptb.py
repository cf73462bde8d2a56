"""COCO's tokenizer: Stanford's PTB rules, in lower case, with punctuation dropped. It needs Java."""

from collections.abc import Sequence

from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS, STANFORD_CORENLP_3_4_1_JAR

from bevinstructor.evaluation.java import Unavailable, coco_file, run_java
from bevinstructor.evaluation.words import collapse_whitespace


def ptb_tokenize(texts: Sequence[str]) -> list[str]:
    """Each text as its tokens, with a space between them."""
    # A text is a line. One carriage return left inside it would give every later text its neighbour's tokens.
    lines = "".join(collapse_whitespace(text) + "\n" for text in texts)
    jar = coco_file(f"tokenizer/{STANFORD_CORENLP_3_4_1_JAR}")
    output = run_java(
        "The PTB tokenizer",
        ["-cp", jar, "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"],
        stdin=lines,
        timeout_s=120 + 0.01 * len(texts),
    )
    tokenized = output.splitlines()
    if len(tokenized) != len(texts):
        raise Unavailable(
            f"The PTB tokenizer gave {len(tokenized)} lines for {len(texts)} texts. "
            "Remove control characters from the texts."
        )
    return [" ".join(word for word in line.split(" ") if word not in PUNCTUATIONS) for line in tokenized]
