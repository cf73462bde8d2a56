"""What each lossy option of `generate` gains in speed and costs in CIDEr, on all of R2R's val_unseen.

    python benchmarks/lossy.py --data DIR --features DIR --model MODEL [key=value...]

Times leave out loading the model. The last line printed is JSON.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from contest.work import prepared_in

from bevinstructor.data.dataset import Dataset
from bevinstructor.inference.generate import Generator
from bevinstructor.inference.job import Job, make_job
from bevinstructor.inference.output import open_output
from bevinstructor.inference.scoring import score_file

SPLIT = "R2R_val_unseen"
OPTIONS = {
    "default": [],
    "vocabulary": ["vocabulary=trained"],
    "int8": ["quantize=int8"],
    "both": ["vocabulary=trained", "quantize=int8"],
}


def write(job: Job) -> tuple[list[str], float]:
    """The texts, and how many a second."""
    data = Dataset(job.data)
    routes, generator = list(data.routes(SPLIT)), Generator(job, data)
    start = time.perf_counter()
    said = generator.describe(routes)
    seconds = time.perf_counter() - start
    with open_output(job.out) as output:
        output.add(generator.piece(routes, said))
    return [one.text for one in said], len(said) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds r2r/ and connectivity/")
    parser.add_argument("--features", type=Path, required=True, help="holds views.hdf5 and patches.hdf5")
    parser.add_argument("--model", type=Path, required=True, help="a speaker trained on those features")
    parser.add_argument("overrides", nargs="*", help="settings of `generate` for every row")
    args = parser.parse_args()

    results: dict[str, dict[str, Any]] = {}
    with tempfile.TemporaryDirectory() as name:
        scratch, texts = Path(name), {}
        data, references = prepared_in(scratch, args.data, args.features), args.data / "r2r" / f"{SPLIT}.json"
        jobs = {
            option: make_job(args.model, data, SPLIT, scratch / f"{option}.json", [*args.overrides, *settings])
            for option, settings in OPTIONS.items()
        }
        for option, job in jobs.items():
            texts[option], per_s = write(job)
            scores = score_file(
                scratch / f"{option}.json", references, java_metrics=False, against=scratch / "default.json"
            )
            same = sum(one == other for one, other in zip(texts[option], texts["default"], strict=True))
            results[option] = {"per_s": round(per_s, 2), "cider": scores.cider, "same_texts": same}
            results[option]["cider_gap"] = scores.others["against"].gaps["cider"].difference.model_dump()
            print(option, results[option], file=sys.stderr, flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
