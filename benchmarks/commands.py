"""Time every command and the Python API, as new processes, on a small and a large input.

    python benchmarks/commands.py --data DIR --features DIR [--model DIR] [--detector DIR] [--only NAME...]

The line through the two times gives each row's start-up, which is its time for no input, and its rate. `--help` is the
median of three runs, and all else runs once. A model that is not given is trained for two steps, and such a speaker
never ends a text, so its texts are cut at 16 tokens. `demo` has no size but its steps, which are cut here: `--only
demo-whole` runs it as shipped. `extract` fetches its default encoder, unless that is in Hugging Face's cache. The last
line printed is JSON.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from command_inputs import BOX_SPLIT, SPLIT, Inputs

Words = Sequence[str | Path]
COMMAND = ["-m", "bevinstructor"]
HELPED = ["", "demo", "extract", "prepare", "train", "sweep", "generate", "score", "sample", "export", "bev"]
HELPED += ["bev train", "bev eval", "bev cache", "follower", "follower eval"]
SCALES = {"small": 1, "large": 12}
BRIEF = ["warmup.steps=0", "validation.routes=4", "decode.max_tokens=16"]
OUT = "out"  # in a new folder for each run

API = {
    "extract": """from bevinstructor.extract.build import extract
extract(*map(Path, argv[1:]))""",
    "generate": """from bevinstructor.inference.generate import generate
generate(Path(argv[1]), Path(argv[2]), argv[3], Path(argv[4]))""",
    "Dataset": """from bevinstructor.data.dataset import Dataset
data = Dataset(Path(argv[1]))
for route in list(data.routes("R2R_train")) * int(argv[2]):
    data.store.views[data.store.rows([step.key for step in route.steps])]""",
    "write_street": """from bevinstructor.demo.outdoors import write_street
write_street(Path(argv[1]), train_pictures=int(argv[2]), test_pictures=1)""",
}


class Case(NamedTuple):
    size: int
    unit: str
    arguments: Words  # Python's


def run(arguments: Words, folder: Path) -> float:
    """Seconds from the process's start to its end."""
    folder.mkdir()
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"python {' '.join(map(str, arguments))} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start


def api(name: str, *arguments: str | Path) -> Words:
    return ["-c", f"from pathlib import Path\nfrom sys import argv\n{API[name]}", *arguments]


@dataclass
class Cases:
    """What each row runs on given inputs."""

    args: argparse.Namespace
    scratch: Path
    small: Inputs

    def _trained(self, name: str, case: Case) -> Path:
        run(case.arguments, self.scratch / name)
        return self.scratch / name / OUT / "model"

    @cached_property
    def speaker(self) -> Path:
        return self.args.model or self._trained("speaker", self.train(self.small))

    @cached_property
    def detector(self) -> Path:
        return self.args.detector or self._trained("detector", self.bev_train(self.small))

    def _training(self, command: str, steps: int, *more: str) -> Words:
        return [*COMMAND, *command.split(), f"data={self.small.prepared}", f"out={OUT}", f"steps={steps}", *more]

    def train(self, given: Inputs) -> Case:
        return Case(steps := 2 * given.scale, "steps", self._training("train r2r_cpu", steps, *BRIEF))

    def sweep(self, given: Inputs) -> Case:
        """Two trainings side by side, each scored with one decoding."""
        steps, space = 2 * given.scale, ["sweep.space.model.adapter.layers=10", "sweep.space.decode.refine=0"]
        return Case(2 * steps, "steps", self._training("sweep r2r_sweep", steps, *BRIEF, *space))

    def bev_train(self, given: Inputs) -> Case:
        return Case(steps := 4 * given.scale, "steps", self._training("bev train bev_cpu", steps))

    def demo(self, given: Inputs) -> Case:
        return Case(steps := 2 * given.scale, "steps", [*COMMAND, "demo", f"steps={steps}", *BRIEF, "decode.refine=0"])

    def prepare(self, given: Inputs) -> Case:
        listed = {name: value if isinstance(value, list) else [value] for name, value in given.sources.items()}
        options = [word for name, values in listed.items() for word in (f"--{name}", *values)]
        return Case(given.panoramas, "panoramas", [*COMMAND, "prepare", *options, "--out", OUT])

    def generate(self, given: Inputs, *more: str) -> Case:
        options: Words = [self.speaker, "--data", given.prepared, "--split", SPLIT, "--out", OUT, *more]
        return Case(given.routes, "routes", [*COMMAND, "generate", *options])

    def score(self, given: Inputs, routes: int, *more: str) -> Case:
        return Case(routes, "routes", [*COMMAND, "score", *given.predictions(routes), *more])

    def sample(self, given: Inputs) -> Case:
        known = [given.data / "r2r" / f"R2R_{name}.json" for name in ("train", "val_seen")]
        options: Words = ["--routes", *known, *given.graphs, "--out", f"{OUT}.json"]
        return Case(count := 15_000 * given.scale, "routes", [*COMMAND, "sample", *options, f"--count={count}"])

    def export(self, given: Inputs) -> Case:
        (file, count), out = given.instructed, f"{OUT}.json"
        return Case(count, "instructions", [*COMMAND, "export", file, "--for=duet", *given.graphs, "--out", out])

    def rows(self) -> dict[str, Callable[[Inputs], Case]]:
        def bev(verb: str, given: Inputs, *more: str) -> Words:
            return [*COMMAND, "bev", verb, self.detector, "--data", given.prepared, *more]

        return {
            "demo": self.demo,
            "extract": lambda x: Case(x.scale, "panoramas", [*COMMAND, "extract", x.pictures, "--out", OUT]),
            "prepare": self.prepare,
            "train": self.train,
            "sweep": self.sweep,
            "generate": self.generate,
            "generate-workers": lambda x: self.generate(x, "workers=2", f"part_routes={x.routes // 2}"),
            "score": lambda x: self.score(x, 200 * x.scale),
            "score-no-java": lambda x: self.score(x, 783 if x is self.small else 100_000, "--no-java-metrics"),
            "sample": self.sample,
            "export": self.export,
            "follower-eval": lambda x: Case(x.walks[1], "walks", [*COMMAND, "follower", "eval", *x.walks[0]]),
            "bev-train": self.bev_train,
            "bev-eval": lambda x: Case(
                x.manifest.boxes[BOX_SPLIT].scenes, "viewpoints", bev("eval", x, "--split", BOX_SPLIT)
            ),
            "bev-cache": lambda x: Case(x.panoramas, "panoramas", bev("cache", x, "--out", OUT)),
            "api-extract": lambda x: Case(x.scale, "panoramas", api("extract", x.pictures, OUT)),
            "api-generate": lambda x: Case(x.routes, "routes", api("generate", self.speaker, x.prepared, SPLIT, OUT)),
            "api-Dataset": lambda x: Case(
                100 * x.manifest.splits["R2R_train"].routes, "routes", api("Dataset", x.prepared, "100")
            ),
            "api-write_street": lambda x: Case(50 * x.scale, "pictures", api("write_street", OUT, str(50 * x.scale))),
        }


def timed(arguments: Words, scratch: Path) -> float:
    seconds = run(arguments, scratch / "run")
    shutil.rmtree(scratch / "run")
    return round(seconds, 2)


def measure(small: Case, large: Case, scratch: Path) -> dict[str, Any]:
    first, second = (timed(case.arguments, scratch) for case in (small, large))
    each = max(0.0, second - first) / (large.size - small.size)  # noise can hide a small difference
    return {
        "unit": small.unit,
        "small": small.size,
        "small_s": first,
        "large": large.size,
        "large_s": second,
        "start_s": round(first - each * small.size, 2),
        "per_s": round(1 / each, 2) if each else None,
    }


def line(name: str, row: dict[str, Any]) -> str:
    sizes = "".join(f"{row[size]:8} in{row[f'{size}_s']:6.1f} s" for size in SCALES)
    return f"{name:18}{sizes}   start-up{row['start_s']:5.1f} s, then {row['per_s'] or 'too many'} {row['unit']}/s"


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).resolve()

    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("--data", type=path, required=True, help="holds r2r/, connectivity/ and pixels/")
    options.add_argument("--features", type=path, required=True, help="holds views.hdf5, patches.hdf5 and boxes_*.pkl")
    options.add_argument("--model", type=path, help="a speaker trained on these features")
    options.add_argument("--detector", type=path, help="a detector trained on them")
    options.add_argument("--only", nargs="+", metavar="NAME", help="rows to run, such as help train bev-eval")
    args, began = options.parse_args(), time.perf_counter()

    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        small, large = (Inputs(args.data, args.features, scratch / size, scale) for size, scale in SCALES.items())
        small.folder.mkdir()
        large.folder.mkdir()
        rows = Cases(args, scratch, small).rows()
        if unknown := set(args.only or ()) - {*(known := ["help", *rows, "demo-whole"])}:
            options.error(f"--only has {min(unknown)}. Choose from: {', '.join(known)}.")
        for name in args.only or known[:-1]:
            if name == "help":
                helps = {words or "bevinstructor": [*COMMAND, *words.split(), "--help"] for words in HELPED}
                results["help_s"] = {key: median(timed(x, scratch) for _ in range(3)) for key, x in helps.items()}
                print(f"{name:18}{min(results['help_s'].values())} to {max(results['help_s'].values())} s", flush=True)
            elif name == "demo-whole":
                results["demo_whole_s"] = timed([*COMMAND, "demo"], scratch)
            else:
                results[name] = measure(rows[name](small), rows[name](large), scratch)
                print(line(name, results[name]), flush=True)
    print(json.dumps(results | {"benchmark_s": round(time.perf_counter() - began)}))


if __name__ == "__main__":
    main()
