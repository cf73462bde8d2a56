"""Strike a training on two Ray nodes with each fault, and compare how it ends with an unbroken run.

    python benchmarks/faults.py --data DIR --features DIR [--only NAME...]

A tiny LLaMA trains on a few R2R routes, through `ray job submit` and a real MLflow server. A run survives if it ends
with the unbroken run's weights and sample order, as one finished MLflow run that has every step once. The weights
must be the same bit for bit, except on another number of workers. The last line printed is JSON.
"""

import argparse
import json
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import torch
from testbed.cluster import REPOSITORY, start_cluster
from testbed.processes import kill, unshare
from testbed.scenarios import SCENARIOS, Facts, expect
from testbed.services import start_mlflow
from testbed.watched import Watched

from bevinstructor.files import read_json, write_json
from bevinstructor.prepare.build import prepare

STEPS = 60
ROUTES = {"R2R_train": 42, "R2R_val_seen": 4}  # so that the run has several epochs, which end within a step
SETTINGS = f"""
    steps={STEPS} validation.every={STEPS} checkpoint_every=10 batch=4 workers=2 cluster.cpus=1 model.query_blocks=1
    model.route_blocks=1 decode.strategy=greedy decode.refine=0 text.overlong=cut
""".split()
# Dropout is drawn for each worker, and sums are taken in another order.
RESIZED, TOLERANCE = ("model.dropout=0", "model.feature_dropout=0"), 1e-5


def write_inputs(data: Path, features: Path, folder: Path) -> list[str]:
    """Returns the recipe and the settings that train on them."""
    sys.path.append(str(REPOSITORY))
    from tests import tiny

    splits = {folder / f"{name}.json": read_json(data / "r2r" / f"{name}.json")[:n] for name, n in ROUTES.items()}
    for path, routes in splits.items():
        write_json(path, routes)
    prepare(list(splits), data / "connectivity", features / "views.hdf5", folder / "data")
    texts = [text for routes in splits.values() for route in routes for text in route["instructions"]]
    llama = tiny.write_llama(folder / "llama", texts)
    return ["r2r_cpu", *tiny.SETTINGS, *SETTINGS, f"data={folder / 'data'}", f"model.llm={llama}"]


def finish(run: Watched) -> Watched:
    run.job.finish()
    expect(run.saved() == STEPS and (run.out / "model").is_dir(), "the run reached its end")
    expect((statuses := run.statuses()) == ["FINISHED"], f"{statuses} is one finished MLflow run")
    expect((logged := run.logged()) == list(range(1, STEPS + 1)), f"{logged} has every step once")
    return run


def compare(run: Watched, unbroken: Watched, tolerance: float) -> Facts:
    expect(0 < run.struck_after < STEPS, "the fault struck mid-run")
    expect(run.order() == unbroken.order(), "the samples came in the unbroken run's order")
    ours, theirs = run.tensors(), unbroken.tensors()
    # Softmax ignores a bias on its keys, so that gradient is rounding noise, which Adam scales up to whole steps.
    names = [name for name in theirs if not (tolerance and name.endswith("own.bias"))]
    gap = torch.stack([(ours[name] - theirs[name]).abs().max() for name in names]).max().item()
    expect(gap <= tolerance, f"the largest difference in a weight, {gap:.1e}, is at most {tolerance:g}")
    return {"after_checkpoint": run.struck_after, "submissions": run.submissions, "weight_gap": gap}


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("--data", type=Path, required=True, help="holds r2r/ and connectivity/")
    options.add_argument("--features", type=Path, required=True, help="holds views.hdf5")
    options.add_argument("--only", nargs="+", choices=list(SCENARIOS), default=list(SCENARIOS))
    args = options.parse_args()
    unshare()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers end too

    results: dict[str, Facts] = {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = write_inputs(args.data, args.features, folder)
        (folder / "server").mkdir()
        mlflow = stack.enter_context(start_mlflow(folder / "server"))
        (cluster := stack.enter_context(start_cluster(cpus=1))).add_node()

        @cache
        def unbroken(*more: str) -> Watched:
            (run := Watched(cluster, mlflow, folder / f"unbroken-{len(more)}", [*settings, *more])).submit()
            return finish(run)

        for name in args.only:
            more, tolerance = (RESIZED, TOLERANCE) if name == "resize" else ((), 0.0)
            reference, began = unbroken(*more), time.monotonic()
            run = Watched(cluster, mlflow, folder / name, [*settings, *more])
            with ExitStack() as cleanup:
                try:
                    facts = SCENARIOS[name](run, cleanup)
                    result = {"survived": True, **compare(finish(run), reference, tolerance), **facts}
                except Exception as error:  # the other faults are still worth trying
                    result = {"survived": False, "error": f"{type(error).__name__}: {error}"}
                    kill(cluster.drivers() + cluster.workers())
            results[name] = result | {"seconds": round(time.monotonic() - began)}
            print(name, results[name], flush=True)

    survived = sum(result["survived"] for result in results.values())
    print(json.dumps({"tried": len(results), "survived": survived, "steps": STEPS, "scenarios": results}))
    sys.exit(survived < len(results))


if __name__ == "__main__":
    main()
