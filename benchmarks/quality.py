"""Train `r2r_cpu` or `reverie_cpu` and an EnvDrop-style LSTM, and score both on all of val_unseen.

    python benchmarks/quality.py --data DIR --features DIR [--set reverie] [--minutes N] [--model MODEL] [key=value...]

Run it again to resume. `--minutes` limits our model's training, warm-up included; the baseline's time is extra.
`train_minutes` leaves out Ray's start and the last validation. The last line printed is JSON.
"""

import json

from baseline.rival import Rival
from corpus import NAMES, Corpus, gaps
from runs import parser, trained

from bevinstructor.config import DecodeConfig
from bevinstructor.inference.controls import CONTROLS
from bevinstructor.inference.saved import Card
from bevinstructor.recipes import load_config
from bevinstructor.training.tracking import log_scores

COMPARED = ["cider", "bleu4", "meteor", "rouge_l"]
GREEDY = "strategy=greedy"


def main() -> None:
    options = parser(__doc__, "quality", 180, "holds views.hdf5 and patches.hdf5")
    options.add_argument("--set", choices=NAMES, default="r2r", help="reverie needs reverie/ in --data")
    options.add_argument("--tune-baseline", action="store_true", help="train it under each setting of its grid")
    args = options.parse_args()
    corpus = Corpus(args.set, args.data, args.features, args.cache)
    settings = [f"data={corpus.prepared}", f"minutes={args.minutes}", *args.overrides]
    model, run, minutes = (args.model, None, None) if args.model else trained(load_config, corpus.recipe, settings)

    rival = Rival(corpus, args.tune_baseline)
    theirs = rival.said(DecodeConfig())
    theirs_chosen = rival.said(Card.read(model).decode.model_copy(update={"strategy": "consensus"}))
    ours, greedy = corpus.said(model), corpus.said(model, [GREEDY])
    controls = {name: corpus.said(model, [GREEDY, f"control={name}"]) for name in CONTROLS}

    scores = corpus.score(ours, against=theirs)
    both_greedy = corpus.score(greedy, against=theirs, **controls)
    both_chosen = corpus.score(ours, against=theirs_chosen)
    if run:
        log_scores(run, corpus.unseen, scores.metrics())
        log_scores(run, f"{corpus.unseen}_greedy", both_greedy.metrics())
    baseline = scores.others["against"].scores

    def own(found: dict[str, float]) -> dict[str, float]:
        return {name: value for name, value in found.items() if "against/" not in name}

    results = {
        **own(scores.metrics()),
        "baseline_cider": baseline.cider,
        "greedy": own(both_greedy.metrics()),
        "baseline": baseline.metrics(),
        "baseline_consensus": both_chosen.others["against"].scores.metrics(),
        "default_over_baseline": gaps(scores, COMPARED),
        "greedy_over_baseline": gaps(both_greedy, COMPARED),
        "default_over_baseline_consensus": gaps(both_chosen, COMPARED),
        "baseline_training": rival.facts,
    }
    facts = {"features": str(args.features), "train_minutes": minutes, "model": str(model), "predictions": str(ours)}
    print(json.dumps(results | facts))


if __name__ == "__main__":
    main()
