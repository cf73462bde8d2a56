"""What a set of features is. Both the panorama store and a saved model record it."""

from pydantic import BaseModel, ConfigDict

from bevinstructor.geometry import Rig

# An HDF5 file may describe itself, as `extract`'s do: a root attribute of this name holds its `Features` as JSON, and
# the attribute `format_version` the number below.
FEATURES_ATTRIBUTE = "features"
FEATURES_VERSION = 1


class Features(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    encoder: str  # the user's name for it, or "unnamed:" and the start of the source file's SHA-256
    width: int
    rig: Rig
    side: int = 1  # patches along a picture's edge


class FeatureSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    views: Features | None = None  # data that has only boxes needs none
    patches: Features | None = None
