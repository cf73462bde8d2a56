"""The objects around one viewpoint, as shards hold them."""

from pydantic import BaseModel, ConfigDict

CLASSES = (
    "chair", "door", "table", "picture", "cabinet", "cushion", "window", "sofa", "bed",
    "chest", "plant", "sink", "toilet", "monitor", "lighting", "shelving", "appliances",
)  # fmt: skip

# The centre's x, y and z, then the sizes along them: metres, in world axes, from the camera.
Box = tuple[float, float, float, float, float, float]


class Scene(BaseModel):
    model_config = ConfigDict(frozen=True)

    key: str  # the panorama's name in the store
    scan: str  # the building
    labels: tuple[int, ...]  # into CLASSES
    boxes: tuple[Box, ...]
