"""Making a BEV cache, and opening one for the model and the data that it must belong to."""

import hashlib
from collections.abc import Sequence

import torch
from safetensors.torch import save

from bevinstructor.config import RuntimeConfig
from bevinstructor.data.bev_cache import BEVCache, CacheKey, write_cache
from bevinstructor.data.dataset import Dataset
from bevinstructor.files import refuse_existing, staged
from bevinstructor.inference.detector import patch_batches
from bevinstructor.inference.saved import BEV, AnyCard, load_weights, read_weights
from bevinstructor.models.bev.encoder import BEVEncoder
from bevinstructor.models.runtime import pick_device, pick_dtype, place
from bevinstructor.recipes import override
from bevinstructor.storage import Location


def _key(model: Location, data: Dataset, dtype: torch.dtype) -> CacheKey:
    """Weights count as they are used, so a speaker that froze a detector's in bf16 shares that detector's cache."""
    shape, store = AnyCard.read(model).bev_shape(model), data.manifest.store
    weights = save({name: tensor.to(dtype) for name, tensor in read_weights(model, BEV).items()})
    assert data.features.patches
    features = store.keys.sha256 + store.arrays["patches"].sha256 + data.features.patches.rig.model_dump_json()
    return CacheKey(
        precision="bfloat16" if dtype == torch.bfloat16 else "float32",
        weights=hashlib.sha256(shape.model_dump_json().encode() + weights).hexdigest(),
        features=hashlib.sha256(features.encode()).hexdigest(),
    )


def open_cache(folder: Location | None, model: Location, data: Dataset, dtype: torch.dtype | None) -> BEVCache | None:
    """With no `dtype`, the cache's own precision is taken on trust."""
    return BEVCache(folder, _key(model, data, dtype or BEVCache.precision(folder))) if folder else None


@torch.no_grad()
def make_cache(model: Location, data: Location, out: Location, overrides: Sequence[str] = ()) -> int:
    """Run a detector's or a speaker's BEV encoder on every panorama of the store. Returns their number."""
    config, card, dataset = override(RuntimeConfig, {}, overrides, "bev cache"), AnyCard.read(model), Dataset(data)
    refuse_existing(out)
    encoder = BEVEncoder(card.bev_shape(model), card.check_patches(dataset, model, any_rig=True))
    device = pick_device(config.device)
    dtype, keys = pick_dtype(config.precision, device), dataset.store.keys
    load_weights(dict(encoder.named_parameters(BEV.rstrip("."))), model, BEV)
    place(encoder, device, dtype).eval()
    batches = (encoder(patches.to(device))[0] for patches in patch_batches(dataset, keys, progress=True))
    with staged(out) as folder:
        write_cache(folder, _key(model, dataset, dtype), batches)
    return len(keys)
