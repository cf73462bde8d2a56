"""A prepared split to a file of instructions."""

import logging
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from bevinstructor.config import GenerateConfig
from bevinstructor.data.dataset import Dataset
from bevinstructor.errors import InputError
from bevinstructor.files import refuse_existing, sha256, staged, write_json
from bevinstructor.inference.caching import open_cache
from bevinstructor.inference.controls import CONTROLS
from bevinstructor.inference.refinement import Description
from bevinstructor.inference.saved import WEIGHTS, Card, check_route
from bevinstructor.inference.speaker import Speaker
from bevinstructor.models.runtime import pick_device, pick_dtype
from bevinstructor.recipes import override

logger = logging.getLogger(__name__)


def provenance_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}.provenance.json")


def generate(model: Path, data: Path, split: str, out: Path, overrides: Sequence[str] = ()) -> list[Description]:
    """Write the routes in their own layout with one new instruction each, and their provenance beside them."""
    card = Card.read(model)
    config = override(GenerateConfig, card.decode.model_dump(), overrides, "generate")
    config.refinements(card.model)
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name the file to write, such as {out / 'instructions.json'}.")
    refuse_existing(out)
    refuse_existing(provenance_path(out))
    dataset = Dataset(data)
    dataset.split(split)
    dataset.verify([split])
    card.check_features(dataset, model)
    card.check_unseen(dataset, [split], model)
    routes = list(dataset.routes(split))
    for route in routes:
        check_route(route, card.model, split)
    shown = CONTROLS[config.control](routes, config.seed) if config.control else routes
    device = pick_device(config.device)
    dtype = pick_dtype(config.precision, device)
    cache = open_cache(config.bev_cache, model, dataset, dtype)

    with staged(out) as partial, staged(provenance_path(out)) as partial_provenance:
        speaker = Speaker.load(model, device, dtype, config.llm)
        descriptions = speaker.describe(shown, dataset, config, progress=True, cache=cache)
        pairs = list(zip(routes, descriptions, strict=True))
        cut = [route.id for route, said in pairs if not said.complete]
        write_json(partial, [{**route.source, "instructions": [said.text]} for route, said in pairs])
        provenance = {
            "bevinstructor": version("bevinstructor"),
            "model": str(model),
            "weights_sha256": sha256(model / WEIGHTS),
            "base_model": card.model.llm,
            "split": split,
            "data_hashes": dataset.hashes(),
            "settings": {**config.model_dump(mode="json"), "device": device.type, "precision": str(dtype)},
            "cut_at_max_tokens": cut,
            "landmarks_cut": [route.id for route, said in pairs if not said.landmarks_complete],
            "routes": {route.id: {"landmarks": said.landmarks, "drafts": said.drafts} for route, said in pairs},
        }
        write_json(partial_provenance, provenance)
        refuse_existing(out)
    if cut:
        logger.warning(
            f"{len(cut)} of {len(routes)} instructions reached max_tokens={config.max_tokens} before they ended, "
            f"among them route {cut[0]}. {provenance_path(out)} lists them. Raise max_tokens, or try strategy=beam."
        )
    return descriptions
