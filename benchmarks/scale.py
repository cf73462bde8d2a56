"""Pretraining at PREVALENT's scale: `prepare`'s time and memory, the loader's speed, and resuming deep in an epoch.

Memory is the largest sum of resident set sizes over the command and its children, sampled 20 times a second.
6.5 million pairs need 27 GB of disk while they are prepared. Everything is deleted afterwards.
"""

import argparse
import json
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from statistics import fmean

import psutil
import torch
from pairs import write_pairs

from bevinstructor.data.batches import Batch, training_examples, training_texts
from bevinstructor.data.dataset import Dataset
from bevinstructor.data.observations import observe
from bevinstructor.data.packing import pack
from bevinstructor.files import read_json, write_json
from bevinstructor.models.base import Base
from bevinstructor.recipes import load_config
from bevinstructor.text import Lexicon

COMMAND = [sys.executable, "-m", "bevinstructor"]
SPLIT, RECIPE = "prevalent_aug", "r2r_cpu"
BYTES_A_PAIR = 4200  # in the file and in the shards
LOADER_ROUTES = 40_000  # five windows of shards
# `train` prints every fifth report, so the step that follows each of these is shown.
STEPS, DEEP_STEP = 39, 700_004


def measure_prepare(args: argparse.Namespace, pairs: int, out: Path) -> dict[str, float]:
    write_pairs(args.data, pairs, file := out.with_name(f"{SPLIT}.json"))
    routes = [file, *(args.data / "r2r" / f"R2R_{name}.json" for name in ("train", "val_seen"))]
    inputs = ["--routes", *routes, "--connectivity", args.data / "connectivity"]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([*COMMAND, "prepare", *inputs, "--views", args.features / "views.hdf5", "--out", out])
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
        time.sleep(0.05)
    seconds, size = time.perf_counter() - start, file.stat().st_size
    file.unlink()
    if process.returncode or Dataset(out).split(SPLIT).routes != pairs:
        sys.exit(f"prepare failed on {pairs} pairs.")
    return {
        "pairs": pairs,
        "file_gb": size / 1e9,
        "seconds": seconds,
        "pairs_per_s": pairs / seconds,
        "peak_gb": peak / 1e9,
    }


def measure_loader(settings: list[str]) -> dict[str, float]:
    """The speaker's batches on one thread, the reading of the first shards included."""
    torch.set_num_threads(1)
    config = load_config(RECIPE, settings)
    data, prompter = Dataset(config.data), Base.find(config.model.llm).prompter
    lexicon = Lexicon.fit(text for route in data.routes("R2R_train") for text in route.instructions)
    start, routes = time.perf_counter(), 0
    for parts in islice(training_examples(data, config, 0, 0), LOADER_ROUTES // config.batch):
        for part in parts:
            seen = observe([one.route for one in part], data, config.model, [one.mirrored for one in part], True)
            packed = pack(training_texts(part, prompter, lexicon, config.text), len(part))
            Batch.of(seen, packed, len(packed.targets), part)
            routes += len(part)
    return {"loader_routes_per_s": routes / (time.perf_counter() - start), "loader_batch": config.batch}


def train_until(step: int, settings: list[str]) -> float:
    """Seconds from the command's start until it reports this step or a later one. It is then interrupted."""
    start = time.perf_counter()
    with subprocess.Popen([*COMMAND, "train", RECIPE, *settings], stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        for line in process.stderr:
            sys.stderr.write(line)
            if (found := re.search(r"speaker step (\d+)", line)) and int(found[1]) >= step:
                seconds = time.perf_counter() - start
                process.send_signal(signal.SIGINT)
                process.communicate()
                return seconds
    sys.exit(f"train ended before step {step}.")


def measure_training(settings: list[str], out: Path) -> dict[str, float]:
    settings = [*settings, f"steps={10**6}", f"checkpoint_every={STEPS}", "log_every=1", "validation.routes=8"]
    train_until(STEPS + 1, settings)
    with closing(sqlite3.connect(out / "mlflow.db")) as store:
        query = "SELECT value FROM metrics WHERE key = 'speaker/speed/data_wait_share' ORDER BY step"
        first, *others = (share for (share,) in store.execute(query))
    # The first step reads a window of shards, as only one step in a thousand does.
    waits = {"data_wait_share": fmean(others), "first_step_wait_share": first}
    latest = max(out.glob("checkpoints/speaker/step-*"))
    deep = latest.rename(latest.with_name(f"step-{DEEP_STEP:08d}"))
    write_json(deep / "state.json", read_json(deep / "state.json") | {"step": DEEP_STEP})
    return waits | {"resume_s": train_until(DEEP_STEP + 1, [*settings, "resume=true"])}


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("--data", type=Path, required=True, help="holds r2r/ and connectivity/")
    options.add_argument("--features", type=Path, required=True, help="holds views.hdf5")
    options.add_argument("--pairs", type=int, nargs="+", default=[1_000_000, 6_500_000], metavar="N")
    options.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "bevinstructor" / "scale")
    options.add_argument("--no-training", action="store_true", help="measure only `prepare` and the loader")
    args = options.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM):  # in a background job, `train` would inherit an ignored SIGINT
        signal.signal(number, signal.default_int_handler)
    args.cache.mkdir(parents=True, exist_ok=True)
    if (free := shutil.disk_usage(args.cache).free) < (needed := max(args.pairs) * BYTES_A_PAIR + 10**9):
        sys.exit(f"{args.cache} has {free / 1e9:.0f} GB free, but needs {needed / 1e9:.0f}. Give another --cache.")

    with tempfile.TemporaryDirectory(dir=args.cache.resolve()) as scratch:
        data, out, sizes = Path(scratch, "data"), Path(scratch, "run"), []
        for pairs in sorted(args.pairs):
            shutil.rmtree(data, ignore_errors=True)
            sizes.append(measure_prepare(args, pairs, data))
            print(json.dumps(sizes[-1]), flush=True)
        settings = [f"data={data}", f"out={out}", f"splits.train={SPLIT},R2R_train"]
        settings += ["model.bev.enabled=false", "warmup.steps=0"]
        print(json.dumps(loader := measure_loader(settings)), flush=True)
        training = {} if args.no_training else measure_training(settings, out)
    print(json.dumps({**sizes[-1], **loader, **training, "sizes": sizes}))


if __name__ == "__main__":
    main()
