"""Time training and generation beside transformers with peft's LLaMA-Adapter, in one run.

    python benchmarks/speed.py --data DIR [--features DIR]

Both sides get the same weights, R2R val_unseen texts, precision, threads and batch, with 60 prompt tokens in all layers
but the first. The peer has no visual encoder, so the ratios compare the language side. Without --features this needs
no Ray, DeepSpeed or download; with it, the whole model and `train` are timed too. The last line printed is JSON.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from contest.encoder import encoder
from contest.language import generation, training
from contest.meters import in_new_process
from contest.work import DEVICE, DTYPE, RECIPES, Setting, model_config, prepared_in

PARTS = ["train", "generate", "encoder", "launcher"]


def measure(shape: str, part: str, data: Path, rounds: int, prepared: Path | None) -> dict[str, Any]:
    torch.backends.cuda.enable_cudnn_sdp(False)  # it would build a plan for each of the peer's lengths
    if part == "encoder":
        return encoder(model_config(shape), rounds, passes=1 if shape == "7b" and DEVICE.type == "cpu" else 10)
    if part == "launcher":
        from contest.launcher import launcher

        assert prepared
        return launcher(shape, prepared, prepared.with_name(shape), rounds)
    setting = Setting(shape, data)
    given = {"weights": "pretrained" if setting.pretrained else "random", "tokens": "bpe" if setting.small else "words"}
    return (training if part == "train" else generation)(setting, rounds, prepared) | given


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds r2r/ and connectivity/")
    parser.add_argument("--features", type=Path, help="holds views.hdf5 and patches.hdf5")
    parser.add_argument("--shapes", nargs="+", choices=list(RECIPES), default=list(RECIPES))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, choices=range(1, 5), default=3)
    args = parser.parse_args()

    os.environ["HF_HUB_OFFLINE"] = "1"  # for the processes that measure
    results: dict[str, dict[str, Any]] = {shape: {} for shape in args.shapes}
    with tempfile.TemporaryDirectory() as scratch:
        prepared = prepared_in(Path(scratch), args.data, args.features) if args.features else None
        for shape in args.shapes:
            for part in (part for part in args.parts if prepared or part != "launcher"):
                results[shape][part] = in_new_process(measure, shape, part, args.data, args.rounds, prepared)
                print(shape, part, json.dumps(results[shape][part]), file=sys.stderr, flush=True)
    jobs = [job for job in ("train", "generate") if job in args.parts]
    lowest = {f"{job}_ratio": min(result[job]["ratio"] for result in results.values()) for job in jobs}
    machine = {"device": DEVICE.type, "dtype": str(DTYPE), "threads": torch.get_num_threads()}
    print(json.dumps({**lowest, **machine, **results}))


if __name__ == "__main__":
    main()
