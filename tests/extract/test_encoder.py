import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoImageProcessor

from bevinstructor.errors import InputError
from bevinstructor.extract.build import extract
from bevinstructor.extract.encoder import Encoder
from bevinstructor.extract.sources import Cameras
from tests.extract import scenes


def stock_features(model, family, pixels):
    if family in ("siglip", "clip"):
        output = model.vision_model(pixels)
        return output.pooler_output, output.last_hidden_state[:, family == "clip" :]
    if family == "mae":  # unmasked, and put back in order
        model.config.mask_ratio = 0.0
        output = model(pixels)
        return output.last_hidden_state[:, 0], output.last_hidden_state[:, 1:][:, output.ids_restore[0]]
    tokens = (model.vit if family == "vit" else model)(pixels).last_hidden_state
    leading = {"registers": 5, "dinov3": 5, "deit": 2, "ijepa": 0}.get(family, 1)
    return tokens[:, 0] if leading else tokens.mean(dim=1), tokens[:, leading:]


@pytest.mark.parametrize("family", ["siglip", "clip", "dinov2", "registers", "dinov3", "vit", "deit", "ijepa", "mae"])
@torch.no_grad()
def test_features_are_the_stock_models(tmp_path, family):
    model = scenes.write_vit(tmp_path / "vit", family)
    image = scenes.photograph(0, size=(scenes.SIDE, scenes.SIDE))
    path = scenes.save(image, tmp_path / "a.png")
    extract(path, tmp_path / "out", Cameras(fov=60), str(tmp_path / "vit"), device="cpu", precision="fp32")

    processor = AutoImageProcessor.from_pretrained(tmp_path / "vit", backend="pil")
    pooled, patches = stock_features(model, family, processor(image, do_resize=False, return_tensors="pt").pixel_values)
    found = scenes.read(tmp_path / "out")
    np.testing.assert_allclose(found["views/a"], pooled, atol=1e-4)
    np.testing.assert_allclose(found["patches/a"], patches, atol=4e-3)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def copy(vit, tmp_path):
    return shutil.copytree(vit, tmp_path / "copy")


def test_no_kernel_is_taken_from_the_hub(encoder):
    assert encoder.model.use_kernels is False


def test_the_name_ignores_the_folder_and_the_precision(encoder, copy):
    assert Encoder(str(copy), "cpu", "bf16").name == encoder.name
    assert encoder.name.startswith("dinov2-32:")


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: scenes.write_vit(folder, seed=1),
        lambda folder: edit(folder / "config.json", num_attention_heads=4),
        lambda folder: edit(folder / "preprocessor_config.json", image_mean=[0.5] * 3),
        lambda folder: edit(folder / "preprocessor_config.json", crop_size=48),
    ],
)
def test_the_name_changes_with_the_features(encoder, copy, change):
    change(copy)
    assert Encoder(str(copy), "cpu").name != encoder.name


def drop_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({key: weights[key].clone() for key in weights if key != "layernorm.bias"}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "has no model.*tensors"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "Cannot load the weights"),
        (drop_a_weight, "lacks the weights layernorm.bias"),
        (lambda folder: (folder / "preprocessor_config.json").unlink(), "no readable preprocessor_config.json"),
        (lambda folder: edit(folder / "preprocessor_config.json", image_std="x"), "image_std is 'x'"),
        (lambda folder: edit(folder / "config.json", model_type="own_code"), "Cannot open the encoder"),
        (lambda folder: (folder / "config.json").write_text('{"model_type": "llama"}'), "llama model, which gives no"),
        (lambda folder: scenes.write_vit(folder, "swin"), "swin model, which gives no plain grid"),
    ],
)
def test_unusable_encoders_are_refused(copy, damage, message):
    damage(copy)
    with pytest.raises(InputError, match=message):
        Encoder(str(copy), "cpu")


def test_values_past_float16_are_refused(vit, panoramas, tmp_path):
    loud = Encoder(str(vit), "cpu", "fp32")
    loud.model.layernorm.bias.data += 1e6
    with pytest.raises(InputError, match=r"past float16's 65504, for .*0\.jpg"):
        extract(panoramas, tmp_path / "out", encoder=loud)
