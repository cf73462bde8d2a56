import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from bevinstructor.extract.pictures import GREY, picture_size, read_picture
from bevinstructor.extract.preview import write_preview
from bevinstructor.extract.sources import Cameras, find_places
from tests.extract import scenes
from tests.extract.scenes import SIDE, pixels, save

VIEW_HFOV = math.degrees(2 * math.atan(320 / (240 / math.tan(math.radians(30)))))
RAYS = np.stack(
    [scenes.camera_rays(view % 12 * 30, view // 12 * 30 - 30, VIEW_HFOV, 4 / 3, SIDE, SIDE) for view in range(36)]
    + [scenes.camera_rays(view * 30, 0, 90, 1, SIDE, SIDE) for view in range(12)]
)
TRUTH = scenes.smooth(RAYS / np.linalg.norm(RAYS, axis=-1, keepdims=True))
degrees, tilts = st.floats(-360, 360), st.floats(-20, 20)


def assert_shows_the_scene(views, where=...):
    error = np.abs(views - TRUTH)[where]
    assert error.mean() < 1 and error.max() < 14  # a seam or half a pixel's shift would be more


@settings(max_examples=12)
@given(st.tuples(degrees, tilts, tilts), st.booleans())
def test_a_tilted_skybox_shows_the_scene(tmp_path_factory, angles, strip):
    folder = tmp_path_factory.mktemp("skybox")
    assert_shows_the_scene(pixels(folder, scenes.write_skybox(folder, angles=angles, strip=strip)))


@settings(max_examples=12)
@given(degrees, st.sampled_from([160, 250, 512]))
def test_a_panorama_shows_the_scene(tmp_path_factory, centre, width):
    path = save(scenes.panorama(centre=centre, width=width), tmp_path_factory.mktemp("panorama") / "a.png")
    assert_shows_the_scene(pixels(path, Cameras(centre=centre)))


def test_each_panorama_can_have_its_own_centre(tmp_path):
    save(scenes.panorama(centre=70), tmp_path / "in/house/a.PNG")
    (tmp_path / "centres.json").write_text(json.dumps({"house_a": 70}))
    assert_shows_the_scene(pixels(tmp_path / "in", Cameras(centres=tmp_path / "centres.json")))


def test_photographs_in_order_of_number_show_the_scene(tmp_path):
    headings = [10, 100, 190, 280, 45, 135, 225, 315, 0, 170]
    for number, heading in enumerate(headings, start=1):
        save(scenes.photograph(heading, size=(120, 200)), tmp_path / f"hall.1/{number}.png")
    cameras = Cameras(fov=100, headings=headings)
    assert_shows_the_scene(pixels(tmp_path, cameras))
    assert [place.key for place in find_places(tmp_path, cameras).places] == ["hall.1"]


def test_what_no_photograph_shows_is_grey(tmp_path):
    save(scenes.photograph(90, fov=90, size=(160, 80)), tmp_path / "a.png")
    views = pixels(tmp_path, Cameras(fov=90, headings=[90]))
    x, y, z = np.moveaxis(RAYS, -1, 0)
    off_axis = np.maximum(abs(y), 2 * abs(z))
    assert_shows_the_scene(views, off_axis < 0.99 * x)
    assert (views[off_axis > 1.01 * x] == GREY).all()


@settings(max_examples=10)
@given(st.integers(0, 11), st.integers(4, 9), st.integers(0, 13))
def test_a_marker_lands_in_its_view_and_patch(tmp_path_factory, view, column, row):
    right, up = (column + 0.5) / 7 - 1, 1 - (row + 0.5) / 7
    bearing, pitch = view * 30 + math.degrees(math.atan(right)), math.degrees(math.atan2(up, math.hypot(1, right)))
    marker = scenes.direction(bearing, pitch)

    def scene(rays):
        return np.repeat(255 * np.exp(800 * (rays @ marker - 1))[..., None], 3, axis=-1)

    folder = tmp_path_factory.mktemp("marker")
    views = pixels(folder, scenes.write_skybox(folder, scene), side=42)
    assert divmod(views[36 + view].reshape(14, 3, 14, 3, 3).sum(axis=(1, 3, 4)).argmax(), 14) == (row, column)
    nearest = round(bearing / 30) % 12 + 12 * (round(pitch / 30) + 1)
    assert views[nearest, 8:-8, 12:-12].max() > 100
    assert views[nearest // 12 * 12 + (nearest + 6) % 12].max() < 10


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_fine_stripes_become_grey_and_not_moire(tmp_path, suffix):
    stripes = np.tile(np.arange(2050) // 3 % 2 * 255, (1025, 1)).astype(np.uint8)
    assert np.abs(pixels(save(Image.fromarray(stripes), tmp_path / f"a.{suffix}")) - 128).max() < 12


def test_a_16k_panorama_is_ordinary(tmp_path):
    assert np.allclose(pixels(save(Image.new("L", (16384, 8192), 90), tmp_path / "a.jpg")), 90)


@pytest.mark.parametrize("suffix", ["JPG", "png", "webp", "tif"])
@pytest.mark.parametrize(("orientation", "turn"), [(6, 90), (3, 180), (8, 270)])
def test_exif_rotation_is_undone(tmp_path, suffix, orientation, turn):
    upright, exif = scenes.photograph(0, size=(64, 48)), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = save(upright.rotate(turn, expand=True), tmp_path / f"a.{suffix}", exif=exif)
    assert picture_size(path) == (64, 48)
    assert np.abs(np.asarray(read_picture(path, (64, 48)), float) - upright).mean() < 5


@pytest.mark.parametrize("mode", ["L", "LA", "I;16", "P", "RGBA", "CMYK"])
def test_every_colour_mode_is_ordinary(tmp_path, mode):
    colour = scenes.photograph(0)
    expected = colour.convert("L").convert("RGB") if mode[0] in "LI" else colour
    if mode == "I;16":
        image = Image.fromarray(np.asarray(colour.convert("L"), np.uint16) * 257)
    else:
        image = colour.quantize() if mode == "P" else colour.convert(mode)
    path = save(image, tmp_path / ("a.jpg" if mode == "CMYK" else "a.png"))
    assert np.abs(np.asarray(read_picture(path, colour.size), float) - expected).mean() < (8 if mode == "P" else 4)


def test_transparent_pixels_are_grey(tmp_path):
    assert np.allclose(pixels(save(Image.new("RGBA", (64, 32), (255, 0, 0, 0)), tmp_path / "a.png")), GREY)


def test_the_preview_has_the_upward_views_on_top(tmp_path):
    write_preview(save(scenes.panorama(), tmp_path / "a.png"), tmp_path / "sheet.png")
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    assert sheet.shape == (3 * 168 + 224, 12 * 224, 3)
    assert np.abs(sheet[84, 3 * 224 + 112] - scenes.smooth(scenes.direction(90, 30))).max() < 5


def test_a_real_panorama_gives_the_same_views_as_a_skybox(real_data, tmp_path):
    path = real_data / "pixels/equirect_jfk.jpg"
    whole = np.asarray(Image.open(path).reduce(4))

    def scene(rays):
        x, y, z = np.moveaxis(rays, -1, 0)
        return whole[(np.arccos(z) / np.pi * 511.99).astype(int), ((np.arctan2(x, y) / np.pi + 1) * 511.99).astype(int)]

    skybox = pixels(tmp_path, scenes.write_skybox(tmp_path, scene, side=512), side=112)
    assert np.abs(skybox - pixels(path, side=112)).mean() < 2
