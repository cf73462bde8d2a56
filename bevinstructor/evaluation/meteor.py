"""METEOR 1.5, with pycocoevalcap's jar and settings. It needs Java."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pycocoevalcap.meteor.meteor import METEOR_JAR

from bevinstructor.evaluation.java import Unavailable, coco_file, run_java
from bevinstructor.evaluation.tally import Floats, Tally, divide
from bevinstructor.evaluation.words import collapse_whitespace

# The jar's parameters for English, and its weights for exact, stem, synonym and paraphrase matches.
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
# The jar prints pairs for the text and its best reference: all words, function words, then each stage's matched
# content words and matched function words. The chunks and the pair of matched words end the line.
_WORDS, _FUNCTION_WORDS, _STAGES, _CHUNKS, _MATCHED = slice(0, 2), slice(2, 4), slice(4, 20), 20, slice(21, 23)


def meteor_tally(texts: Sequence[str], references: Sequence[Sequence[str]]) -> Tally:
    """For tokenized texts, one a route."""
    # METEOR reads the same number of references for every text. It keeps a text's best match, so repeats are harmless.
    width = max(len(group) for group in references)
    padded = [text for group in references for text in [*group, *[group[-1]] * (width - len(group))]]
    with tempfile.TemporaryDirectory() as folder:
        said, wanted = Path(folder, "texts"), Path(folder, "references")
        _write_lines(said, texts)
        _write_lines(wanted, padded)
        jar = coco_file(f"meteor/{METEOR_JAR}")
        output = run_java(
            "METEOR",
            ["-Xmx2G", "-jar", jar, said, wanted, "-r", str(width), "-l", "en", "-norm", "-ssOut"],
            timeout_s=300 + 0.1 * len(padded),
        )
    try:
        statistics_RK = np.array(output.split(), float).reshape(len(texts), _MATCHED.stop)
    except ValueError:
        raise Unavailable(
            f"METEOR did not print each text's statistics; its output ends {output[-200:]!r}. Reinstall pycocoevalcap."
        ) from None
    # A text that matches whole and in order is not fragmented, so its one chunk is not counted.
    whole_R = (statistics_RK[:, _MATCHED] == statistics_RK[:, _WORDS]).all(axis=1) & (statistics_RK[:, _CHUNKS] == 1)
    statistics_RK[whole_R, _CHUNKS] = 0
    return Tally(statistics_RK, _meteor)


def _meteor(totals: Floats) -> Floats:
    stages = totals[..., _STAGES].reshape(*totals.shape[:-1], len(STAGE_WEIGHTS), 2, 2)
    matched = np.einsum("...skp,s,k->...p", stages, STAGE_WEIGHTS, [DELTA, 1 - DELTA])
    function_words = totals[..., _FUNCTION_WORDS]
    lengths = DELTA * (totals[..., _WORDS] - function_words) + (1 - DELTA) * function_words
    precision, recall = np.moveaxis(divide(matched, lengths, 0.0), -1, 0)
    f_mean = divide(precision * recall, ALPHA * precision + (1 - ALPHA) * recall, 0.0)
    fragmentation = divide(totals[..., _CHUNKS], totals[..., _MATCHED].mean(axis=-1), 0.0)
    return f_mean * (1 - GAMMA * fragmentation**BETA)


def _write_lines(path: Path, texts: Sequence[str]) -> None:
    """`|||` is dropped, as pycocoevalcap drops it: it separates the fields of METEOR's protocol."""
    lines = "".join(collapse_whitespace(text.replace("|||", "")) + "\n" for text in texts)
    path.write_text(lines, encoding="utf-8", errors="replace")
