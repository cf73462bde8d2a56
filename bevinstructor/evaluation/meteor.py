"""METEOR 1.5, with pycocoevalcap's jar and settings. It needs Java."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pycocoevalcap.meteor.meteor import METEOR_JAR

from bevinstructor.evaluation.java import Unavailable, coco_file, run_java
from bevinstructor.evaluation.words import collapse_whitespace


def meteor_score(texts: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """The corpus score of tokenized texts, one a route."""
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
            ["-Xmx2G", "-jar", jar, said, wanted, "-r", str(width), "-l", "en", "-norm"],
            timeout_s=300 + 0.1 * len(padded),
        )
    found = re.search(r"^Final score:\s+(\d\S*)", output, re.MULTILINE)
    if found is None:
        raise Unavailable(f"METEOR printed no score; its output ends {output[-200:]!r}. Reinstall pycocoevalcap.")
    return float(found[1])


def _write_lines(path: Path, texts: Sequence[str]) -> None:
    """`|||` is dropped, as pycocoevalcap drops it: it separates the fields of METEOR's protocol."""
    lines = "".join(collapse_whitespace(text.replace("|||", "")) + "\n" for text in texts)
    path.write_text(lines, encoding="utf-8", errors="replace")
