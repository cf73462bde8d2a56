"""Time `extract` beside the bare ViT, in one run.

    python benchmarks/extraction.py --data DIR [--encoder NAME]

Both sides get the same loaded model, batch, precision and threads, and take turns. The bare side encodes one batch of
ready pixels again and again. `extract` checks, decodes, projects, encodes and writes copies of the real pictures in
DIR/pixels: as skyboxes at real poses, as 4096x2048 panoramas, and cut to 1920x1080 photographs. The last line printed
is JSON.
"""

import argparse
import json
import math
import shutil
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import torch
from PIL import Image

from bevinstructor.data.graphs import read_rotations
from bevinstructor.extract.build import extract
from bevinstructor.extract.encoder import Encoder
from bevinstructor.extract.sources import SKYBOX_FOLDER, Cameras
from bevinstructor.geometry import PATCH_RIG, VIEW_RIG

PICTURES = len(VIEW_RIG) + len(PATCH_RIG)  # of a panorama


def write_sources(data: Path, folder: Path, panoramas: int) -> dict[str, Cameras]:
    """Three folders that give the encoder equally many pictures."""
    cameras = {"skybox": Cameras(data / "connectivity"), "equirectangular": Cameras(), "photograph": Cameras(fov=90)}
    for kind in cameras:
        (folder / kind).mkdir()
    poses = (
        (graph.name.removesuffix("_connectivity.json"), viewpoint)
        for graph in sorted((data / "connectivity").glob("*_connectivity.json"))
        for viewpoint, rotation in read_rotations(graph).items()
        if rotation
    )
    for scan, viewpoint in islice(poses, panoramas):
        skyboxes = folder / "skybox" / scan / SKYBOX_FOLDER
        skyboxes.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(data / "pixels/matterport_skybox_small.jpg", skyboxes / f"{viewpoint}_skybox_small.jpg")
        shutil.copyfile(data / "pixels/equirect_jfk.jpg", folder / "equirectangular" / f"{viewpoint}.jpg")
    with Image.open(data / "pixels/equirect_jfk.jpg") as panorama:
        for index, left in enumerate(islice(cycle(range(0, 2000, 100)), panoramas * PICTURES)):
            panorama.crop((left, 484, left + 1920, 1564)).save(folder / "photograph" / f"{index}.jpg")
    return cameras


@torch.inference_mode()
def bare_rate(encoder: Encoder, batch: int, pictures: int) -> float:
    pixels = torch.randn(batch, 3, encoder.side, encoder.side, dtype=encoder.dtype, device=encoder.device)
    batches, start = math.ceil(pictures / batch), time.perf_counter()
    for _ in range(batches):
        output = encoder.model(pixel_values=pixels)
    output.last_hidden_state.sum().item()  # waits for a GPU
    return batches * batch / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds pixels/ and connectivity/")
    parser.add_argument("--features", type=Path, help="not read: every benchmark takes it")
    parser.add_argument("--encoder", default="facebook/dinov2-small", help="the quicker the ViT, the harder the test")
    parser.add_argument("--precision", choices=["auto", "bf16", "fp32"], default="auto")
    parser.add_argument("--batch", type=int, default=12)
    parser.add_argument("--rounds", type=int, choices=range(1, 11), default=3)
    parser.add_argument("--seconds", type=float, default=5.5, help="about how long each turn takes")
    args = parser.parse_args()

    encoder = Encoder(args.encoder, precision=args.precision)
    bare_rate(encoder, args.batch, args.batch)
    panoramas = math.ceil(args.seconds * bare_rate(encoder, args.batch, PICTURES) / PICTURES)
    pictures = panoramas * PICTURES
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        kinds = write_sources(args.data, scratch, panoramas)
        bare = [bare_rate(encoder, args.batch, pictures)]
        rates: dict[str, list[float]] = {kind: [] for kind in kinds}
        ratios: dict[str, list[float]] = {kind: [] for kind in kinds}
        for kind in [*kinds] * args.rounds:
            start = time.perf_counter()
            extract(scratch / kind, scratch / "out", kinds[kind], encoder, batch=args.batch)
            rates[kind].append(pictures / (time.perf_counter() - start))
            shutil.rmtree(scratch / "out")
            bare.append(bare_rate(encoder, args.batch, pictures))
            ratios[kind].append(rates[kind][-1] / median(bare[-2:]))  # the turns before and after
            print(f"{kind}: {rates[kind][-1]:.1f} pictures a second, bare {bare[-1]:.1f}", file=sys.stderr)
    results = {
        kind: {
            "ratio": round(median(ratios[kind]), 3),
            "ratio_range": [round(min(ratios[kind]), 3), round(max(ratios[kind]), 3)],
            "pictures_per_s": round(median(rates[kind]), 2),
        }
        for kind in kinds
    }
    summary = {
        "ratio": round(min(map(median, ratios.values())), 3),
        "bare_per_s": round(median(bare), 2),
        "encoder": encoder.name,
        "precision": str(encoder.dtype).removeprefix("torch."),
        "batch": args.batch,
        "device": encoder.device.type,
        "threads": torch.get_num_threads(),
    }
    print(json.dumps(summary | results))


if __name__ == "__main__":
    main()
