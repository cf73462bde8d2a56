"""Time deformable attention beside sampling every point in every view, and a speaker's step in each BEV mode.

    python benchmarks/bev_speed.py --data DIR --features DIR --model DETECTOR

The sides take turns in one run, and each figure is the median of the rounds. The last line printed is JSON.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import median

import torch

from bevinstructor.config import BEVShape
from bevinstructor.data.batches import training_examples
from bevinstructor.geometry import PATCH_RIG
from bevinstructor.inference.caching import make_cache
from bevinstructor.inference.saved import BEV, DetectorCard, load_weights
from bevinstructor.models.base import Base
from bevinstructor.models.bev.encoder import DeformableBlock
from bevinstructor.models.bev.grid import Sightlines
from bevinstructor.models.runtime import pick_device, pick_dtype, place
from bevinstructor.prepare.build import prepare
from bevinstructor.recipes import load_config
from bevinstructor.training.speaker_plan import make_plan
from bevinstructor.training.speaker_tasks import RouteTask, SpeakerTask, WarmupTask

DEVICE = pick_device("auto")
DTYPE = pick_dtype("auto", DEVICE)


def race(jobs: Mapping[str, Callable[[], int]], rounds: int) -> dict[str, float]:
    """Each job's items a second. The first round is not counted."""
    rates: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start, items = time.perf_counter(), job()
            if DEVICE.type == "cuda":
                torch.cuda.synchronize()
            rates[name].append(items / (time.perf_counter() - start))
    return {name: round(median(values[1:]), 2) for name, values in rates.items()}


def attention(shape: BEVShape, width: int, panoramas: int, rounds: int) -> dict[str, float]:
    """Panoramas a second, forward and backward, in a block whose queries differ from panorama to panorama."""
    block = place(DeformableBlock(shape, width, 14), DEVICE, DTYPE)
    cells = torch.randn(panoramas, shape.cells**2, shape.width, device=DEVICE, dtype=DTYPE, requires_grad=True)
    patches = torch.randn(panoramas, len(PATCH_RIG), 14 * 14, width, device=DEVICE, dtype=DTYPE)

    def job(sight: Sightlines) -> int:
        block.sample(cells, patches, sight, None).sum().backward()
        return panoramas

    sights = {"ours": Sightlines(shape, PATCH_RIG), "every_view": Sightlines(shape, PATCH_RIG, skip_unseen=False)}
    rates = race({name: partial(job, sight.to(DEVICE)) for name, sight in sights.items()}, rounds)
    return rates | {"ratio": round(rates["ours"] / rates["every_view"], 2)}


def steps(task: RouteTask, detector: Path) -> Iterator[int]:
    """Whole steps, from reading the batch to the update. Yields their instructions."""
    load_weights(dict(task.model.named_parameters()), detector, BEV)
    model = place(task.model, DEVICE, DTYPE)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-5, fused=True)
    for (examples,) in training_examples(task.data, task.config, 0, 0):
        batch = task.batch(examples).to(DEVICE)
        (model(*batch.inputs)["text"] / batch.counts["text"]).backward()
        optimizer.step()
        optimizer.zero_grad()
        yield batch.instructions


def modes(args: argparse.Namespace, scratch: Path) -> dict[str, object]:
    """`r2r_cpu`'s instructions a second with the detector's BEV encoder."""
    routes, data = [args.data / "r2r" / f"R2R_{name}.json" for name in ("train", "val_seen")], scratch / "data"
    prepare(routes, args.data / "connectivity", args.features / "views.hdf5", data, args.features / "patches.hdf5")
    start, panoramas = time.perf_counter(), make_cache(args.model, data, scratch / "cache")
    results: dict[str, object] = {"cache_panoramas_per_s": round(panoramas / (time.perf_counter() - start))}
    frozen = "model.bev.frozen=true"
    choices = {"trained": [], "frozen": [frozen], "cached": [frozen, f"bev_cache={scratch / 'cache'}"]}
    settings = [f"data={data}", "out=.", f"bev_init={args.model}"]
    plans = {name: make_plan(load_config("r2r_cpu", [*settings, *more])) for name, more in choices.items()}
    base = Base.find(plans["trained"].config.model.llm)
    for stage in (WarmupTask, SpeakerTask):
        jobs = {name: steps(stage(plan, base, DEVICE, DTYPE), args.model).__next__ for name, plan in plans.items()}
        results[stage.name] = race(jobs, args.rounds)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds r2r/ and connectivity/")
    parser.add_argument("--features", type=Path, required=True, help="holds views.hdf5 and patches.hdf5")
    parser.add_argument("--model", type=Path, required=True, help="a detector that was trained on those patches")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    small = DetectorCard.read(args.model).model.bev
    blocks = {
        "detector": attention(small, small.neck or small.width, 16, args.rounds),
        "paper": attention(BEVShape(), 768, 2, args.rounds),
    }
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps({"attention": blocks, **modes(args, Path(scratch)), "device": DEVICE.type}))


if __name__ == "__main__":
    main()
