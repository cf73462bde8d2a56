"""A contact sheet of the pictures that the encoder would get."""

import math
from pathlib import Path

import torch
from PIL import Image, ImageDraw

from bevinstructor.errors import InputError
from bevinstructor.extract.sources import Cameras, find_places
from bevinstructor.files import refuse_existing, staged

SIDE = 224


def write_preview(source: Path, file: Path, cameras: Cameras | None = None, key: str | None = None) -> str:
    """A column for each heading. The rows look up, level and down, and the last has the patch maps' views.

    Returns the key of the place shown, which by default is the first.
    """
    if file.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"--preview is {file}. Give a name that ends in .jpg or .png.")
    refuse_existing(file)
    found = find_places(source, cameras or Cameras())
    place = next((place for place in found.places if key in (None, place.key)), None)
    if place is None:
        raise InputError(f"{source} has no place with the key {key}. Give one such as {found.places[0].key}.")
    rigs = list(dict.fromkeys([found.view_rig, found.patch_rig]))
    pixels_K3SS = place.pixels(place.read(rigs, SIDE), rigs, SIDE, torch.device("cpu"))
    pictures = iter(pixels_K3SS.round().byte().permute(0, 2, 3, 1).numpy())

    cells, top = [], 0
    for rig in rigs:
        height = math.ceil(SIDE * math.tan(rig.vfov / 2) / math.tan(rig.hfov / 2) - 1e-6)
        columns, rows = sorted(set(rig.headings)), sorted(set(rig.elevations), reverse=True)
        for heading, elevation in zip(rig.headings, rig.elevations, strict=True):
            picture = Image.fromarray(next(pictures)).resize((SIDE, height))
            label = f"{math.degrees(heading):.0f}, {math.degrees(elevation):+.0f}"
            ImageDraw.Draw(picture).text((4, 2), label, "white", font_size=14, stroke_width=2, stroke_fill="black")
            cells.append((picture, (columns.index(heading) * SIDE, top + rows.index(elevation) * height)))
        top += len(rows) * height
    sheet = Image.new("RGB", (len(columns) * SIDE, top))
    for picture, corner in cells:
        sheet.paste(picture, corner)
    with staged(file) as path:
        sheet.save(path, quality=90)
    return place.key
