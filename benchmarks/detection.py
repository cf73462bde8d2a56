"""Train `bev_cpu` on the training buildings' boxes, and score it and its control on val_unseen.

    python benchmarks/detection.py --data DIR --features DIR [--minutes 60] [--model MODEL] [--ablate] [key=value...]

Run it again to resume. `train_minutes` leaves out Ray's start and the last validation. The last line printed is JSON.
"""

import json

from runs import folder_for, parser, trained

from bevinstructor.inference.detector import evaluate
from bevinstructor.prepare.build import prepare
from bevinstructor.recipes import load_detector_config
from bevinstructor.training.tracking import log_scores

SPLIT = "boxes_val_unseen"


def main() -> None:
    options = parser(__doc__, "detection", 60, "holds patches.hdf5, boxes_train.pkl and boxes_val_unseen.pkl")
    options.add_argument("--ablate", action="store_true", help="train a second time, without depth consistency")
    args = options.parse_args()
    patches, *boxes = (args.features / name for name in ("patches.hdf5", "boxes_train.pkl", f"{SPLIT}.pkl"))
    folder = folder_for(args.cache, [patches, *boxes])
    if not (data := folder / "data").exists():
        prepare([], None, None, data, patches=patches, boxes=boxes)

    settings = [f"data={data}", f"minutes={args.minutes}", *args.overrides]
    model, run, minutes = (args.model, None, None) if args.model else trained(load_detector_config, "bev_cpu", settings)
    scores, wrong = (evaluate(model, data, SPLIT, more) for more in ([], ["control=wrong_patches"]))
    if run:
        log_scores(run, SPLIT, scores)
    others = {"wrong_patches": wrong}
    if args.ablate:
        plain, _, spent = trained(load_detector_config, "bev_cpu", [*settings, "model.bev.depth_consistency=false"])
        others["no_depth_consistency"] = evaluate(plain, data, SPLIT) | {"train_minutes": spent}
    means = {name: {key: value for key, value in some.items() if "/" not in key} for name, some in others.items()}
    facts = {"features": str(args.features), "train_minutes": minutes, "model": str(model)}
    print(json.dumps(scores | means | facts))


if __name__ == "__main__":
    main()
