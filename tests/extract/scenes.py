"""Pictures of a scene that is a function of direction, made without the package's geometry, and tiny ViTs."""

import json

import h5py
import numpy as np
import torch
import transformers as hf
from PIL import Image
from scipy.spatial.transform import Rotation

from bevinstructor.extract.sources import Cameras, find_places

SIDE, PATCH = 32, 8
SHAPE = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
VISION = SHAPE | {"image_size": SIDE, "patch_size": PATCH}
NORMALISE = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.25]}


def smooth(rays):
    return 128 + 120 * np.sin(rays @ np.array([[3.0, -1, 1], [1, 3, -2], [-1, 2, 3]]) + [0.3, 1, 2])


def direction(heading, elevation):
    h, e = np.radians(np.broadcast_arrays(heading, elevation))
    return np.stack([np.sin(h) * np.cos(e), np.cos(h) * np.cos(e), np.sin(e)], -1)


def picture(scene, rays):
    return Image.fromarray(scene(rays / np.linalg.norm(rays, axis=-1, keepdims=True)).round().astype(np.uint8))


def centres(count):
    return (np.arange(count) + 0.5) / count * 2 - 1


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def panorama(scene=smooth, centre=0.0, width=256):
    return picture(scene, direction(centre + 180 * centres(width)[None], -90 * centres(width // 2)[:, None]))


def camera_rays(heading, elevation, hfov, aspect, width, height):
    v, u = np.meshgrid(centres(height) / aspect, centres(width), indexing="ij")
    local = np.stack([u, np.full_like(u, 1 / np.tan(np.radians(hfov / 2))), -v], -1)
    return local @ Rotation.from_euler("xz", [elevation, -heading], degrees=True).as_matrix().T


def photograph(heading, fov=100, size=(120, 160), scene=smooth):
    return picture(scene, camera_rays(heading, 0, fov, size[0] / size[1], *size))


def write_skybox(folder, scene=smooth, angles=(40, 7, -5), strip=True, side=64):
    """Viewpoint `vp` of building `scan`, and an excluded one. The camera's y points down, give or take the tilt."""
    rotation = Rotation.from_euler("zyx", angles, degrees=True).as_matrix() @ [[1, 0, 0], [0, 0, 1], [0, -1, 0]]
    v, u = np.meshgrid(centres(side), centres(side), indexing="ij")
    one = np.ones_like(u)
    axes = [(-u, -one, -v), (-u, v, -one), (-one, v, u), (u, v, one), (one, v, -u), (-u, one, v)]
    faces = [picture(scene, np.stack(face, -1) @ rotation.T) for face in axes]
    files = {"_small": Image.fromarray(np.hstack(faces))} if strip else {f"{n}_sami": f for n, f in enumerate(faces)}
    for viewpoint in ("vp", "excluded"):
        for name, image in files.items():
            path = folder / f"scan/matterport_skybox_images/{viewpoint}_skybox{name}.jpg"
            save(image, path, quality=98, subsampling=0)
    pose = np.eye(4)
    pose[:3, :3] = rotation
    shared = {"pose": pose.flatten().tolist(), "unobstructed": [False, False]}
    graph = [shared | {"image_id": name, "included": name == "vp"} for name in ("vp", "excluded")]
    (folder / "scan_connectivity.json").write_text(json.dumps(graph))
    return Cameras(connectivity=folder)


def pixels(source, cameras=None, side=SIDE):
    """What the encoder gets for the only place in `source`, [K, side, side, 3]."""
    found = find_places(source, cameras or Cameras())
    [place], rigs = found.places, list(dict.fromkeys([found.view_rig, found.patch_rig]))
    return place.pixels(place.read(rigs, side), rigs, side, torch.device("cpu")).permute(0, 2, 3, 1).numpy()


def write_vit(folder, family="dinov2", seed=0):
    torch.manual_seed(seed)
    towers = {"vision_config": VISION, "text_config": SHAPE | {"vocab_size": 9, "bos_token_id": 0, "eos_token_id": 1}}
    model = {
        "siglip": lambda: hf.SiglipModel(hf.SiglipConfig(**towers)),
        "clip": lambda: hf.CLIPModel(hf.CLIPConfig(**towers)),
        "dinov2": lambda: hf.Dinov2Model(hf.Dinov2Config(**VISION | {"image_size": 2 * SIDE})),
        "registers": lambda: hf.Dinov2WithRegistersModel(hf.Dinov2WithRegistersConfig(**VISION)),
        "dinov3": lambda: hf.DINOv3ViTModel(hf.DINOv3ViTConfig(**VISION, num_register_tokens=4)),
        "vit": lambda: hf.ViTForImageClassification(hf.ViTConfig(**VISION)),
        "deit": lambda: hf.DeiTModel(hf.DeiTConfig(**VISION)),
        "ijepa": lambda: hf.IJepaModel(hf.IJepaConfig(**VISION)),
        "mae": lambda: hf.ViTMAEModel(hf.ViTMAEConfig(**VISION)),
        "swin": lambda: hf.SwinModel(
            hf.SwinConfig(image_size=SIDE, embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=2)
        ),
    }[family]()
    model.save_pretrained(folder)
    square = {"height": SIDE, "width": SIDE}
    if family in ("clip", "dinov2", "registers"):
        hf.CLIPImageProcessorPil(size={"shortest_edge": 40}, crop_size=square, **NORMALISE).save_pretrained(folder)
    else:
        hf.ViTImageProcessorPil(size=square, **NORMALISE).save_pretrained(folder)
    return model.eval()


def read(out):
    arrays = {}
    for path in sorted(out.iterdir()):
        with h5py.File(path) as file:
            arrays |= {f"{path.stem}/{key}": file[key][()] for key in file}
    return arrays
