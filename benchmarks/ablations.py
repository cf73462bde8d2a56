"""The paper's ablations of `r2r_cpu`: Table 4's rows, and Table 6's fusions and steps of refinement.

    python benchmarks/ablations.py --data DIR --features DIR [--minutes 30] [--only NAME] [key=value...]

Each model trains for `--minutes`, and is scored greedily on all of val_unseen. Models that differ only in the landmark
task share one warm-up, whose time counts for both. Run it again to resume. The last line printed is JSON.
"""

import json
import sys
from pathlib import Path
from typing import Any

from corpus import Corpus, gaps
from runs import parser, trained

from bevinstructor.recipes import load_config

REFINED, PLAIN = "_refined", "model.landmarks=false"
ENCODERS = {
    "perspective": ["model.bev.enabled=false"],
    "bev": ["model.perspective=false"],
    "concatenated": ["model.fusion=concat"],
    "fused": [],
    "added": ["model.fusion=add"],
}
# Table 4's six rows, and the fusion that only Table 6 has.
MODELS = ["perspective", "bev", "concatenated", "fused", f"concatenated{REFINED}", f"fused{REFINED}", "added"]
SHOWN = ["cider", "bleu4", "meteor", "rouge_l", "turns_right", "turns_judged"]


def main() -> None:
    options = parser(__doc__, "quality", 30, "holds views.hdf5 and patches.hdf5", takes_model=False)
    options.add_argument("--only", action="append", choices=MODELS, help="may be repeated")
    args = options.parse_args()
    corpus = Corpus("r2r", args.data, args.features, args.cache)
    common = [f"data={corpus.prepared}", f"minutes={args.minutes}", *args.overrides]

    runs: dict[str, Path] = {}
    first: Path | None = None
    results: dict[str, Any] = {}
    for name in args.only or MODELS:
        encoder, refined = name.removesuffix(REFINED), name.endswith(REFINED)
        settings = [*common, *ENCODERS[encoder], *([] if refined else [PLAIN])]
        model, runs[encoder], minutes = trained(load_config, corpus.recipe, settings, warmed_by=runs.get(encoder))
        for steps in (0, 1, 2) if refined else (0,):
            said = corpus.said(model, ["strategy=greedy", f"refine={steps}"])
            scores = corpus.score(said, against=(first := first or said))
            row = {key: getattr(scores, key) for key in SHOWN} | {"over_first": gaps(scores, ["cider"])["cider"]}
            results[label := f"{name}_{steps}" if refined else name] = row | {"train_minutes": minutes}
            print(label, json.dumps(results[label]), file=sys.stderr, flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
