"""Train `r2r_cpu` on R2R, and score it and its two controls on all of val_unseen.

    python benchmarks/quality.py --data DIR --features DIR [--minutes 90] [--model MODEL] [key=value...]

Run it again to resume. `train_minutes` leaves out Ray's start and the last validation. The last line printed is JSON.
"""

import argparse
import hashlib
import json
import logging
from pathlib import Path

import bevinstructor
from bevinstructor.cluster.train import train
from bevinstructor.files import read_json, sha256
from bevinstructor.inference.controls import CONTROLS
from bevinstructor.inference.generate import generate
from bevinstructor.inference.scoring import score_file
from bevinstructor.prepare.build import prepare
from bevinstructor.recipes import load_config
from bevinstructor.training.tracking import log_scores

SPLIT = "R2R_val_unseen"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds r2r/ and connectivity/")
    parser.add_argument("--features", type=Path, required=True, help="holds views.hdf5 and patches.hdf5")
    parser.add_argument("--minutes", type=float, default=90, help="the most that training may take")
    parser.add_argument("--model", type=Path, help="score this saved model instead of training one")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "bevinstructor" / "quality")
    parser.add_argument("overrides", nargs="*", help="changes to the recipe")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("bevinstructor").setLevel(logging.INFO)
    connectivity, routes = args.data / "connectivity", args.data / "r2r"

    # Other inputs, settings or code get a folder of their own, so that an earlier result is never reported for them.
    inputs = [args.features / "views.hdf5", args.features / "patches.hdf5"]
    inputs += [routes / f"{name}.json" for name in ("R2R_train", "R2R_val_seen", SPLIT)]
    code = sorted(Path(bevinstructor.__file__).parent.rglob("*.py"))
    folder = args.cache / digest([sha256(path) for path in inputs + code])
    if not (data := folder / "data").exists():
        prepare(inputs[2:], connectivity, inputs[0], data, patches=inputs[1])
    model, run, minutes = args.model, None, None
    if model is None:
        settings = [f"data={data}", "resume=true", f"minutes={args.minutes}", *args.overrides]
        run = folder / f"run-{digest(load_config('r2r_cpu', [*settings, 'out=.']).model_dump(mode='json'))}"
        model = run / "model" if (run / "model").exists() else train(load_config("r2r_cpu", [*settings, f"out={run}"]))
        minutes = sum(read_json(path)["seconds"] for path in run.glob("checkpoints/*/step-*/state.json")) / 60

    outputs, scores = folder / f"predictions-{digest([sha256(path) for path in sorted(model.iterdir())])}", {}
    for control in (None, *CONTROLS):
        name = control or SPLIT
        if not (predictions := outputs / f"{name}.json").exists():
            generate(model, data, SPLIT, predictions, [f"control={control}"] if control else [])
        scores[name] = score_file(
            predictions, routes / f"{SPLIT}.json", connectivity, java_metrics=not control
        ).metrics()
        if run:
            log_scores(run, name, scores[name])
    facts = {"features": str(args.features), "train_minutes": minutes, "model": str(model)}
    print(json.dumps({**scores.pop(SPLIT), **scores, **facts, "predictions": str(outputs / f"{SPLIT}.json")}))


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


if __name__ == "__main__":
    main()
