"""Train `r2r_cpu` on R2R, and score it and its two controls on all of val_unseen.

    python benchmarks/quality.py --data DIR --features DIR [--minutes 90] [--model MODEL] [key=value...]

Run it again to resume. `train_minutes` leaves out Ray's start and the last validation. The last line printed is JSON.
"""

import json

from runs import digest, folder_for, parser, trained

from bevinstructor.files import sha256
from bevinstructor.inference.controls import CONTROLS
from bevinstructor.inference.generate import generate
from bevinstructor.inference.scoring import score_file
from bevinstructor.prepare.build import prepare
from bevinstructor.recipes import load_config
from bevinstructor.training.tracking import log_scores

SPLIT = "R2R_val_unseen"


def main() -> None:
    args = parser(__doc__, "quality", 90, "holds views.hdf5 and patches.hdf5").parse_args()
    connectivity, routes = args.data / "connectivity", args.data / "r2r"

    inputs = [args.features / "views.hdf5", args.features / "patches.hdf5"]
    inputs += [routes / f"{name}.json" for name in ("R2R_train", "R2R_val_seen", SPLIT)]
    folder = folder_for(args.cache, inputs)
    if not (data := folder / "data").exists():
        prepare(inputs[2:], connectivity, inputs[0], data, patches=inputs[1])
    settings = [f"data={data}", f"minutes={args.minutes}", *args.overrides]
    model, run, minutes = (args.model, None, None) if args.model else trained(load_config, "r2r_cpu", settings)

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


if __name__ == "__main__":
    main()
