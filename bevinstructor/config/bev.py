"""The BEV encoder's settings."""

from typing import Annotated, Literal, Self

from pydantic import NonNegativeFloat as Amount
from pydantic import NonNegativeInt as Count
from pydantic import PositiveFloat as Positive
from pydantic import PositiveInt as Size
from pydantic import model_validator

from bevinstructor.config.section import Listed, Section, check_heads


class BEVShape(Section):
    """All that decides what a BEV encoder's weights mean."""

    cells: Size = 15  # along a side
    radius_m: Positive = 5.0  # from the grid's centre to its edge
    centre_m: Annotated[tuple[float, float], Listed] = (0.0, 0.0)  # the grid's (x, y) from the agent
    heights: Size = 4  # N_ref
    height_range_m: Annotated[tuple[float, float], Listed] = (-1.2, 2.0)  # about the camera
    width: Size = 768
    heads: Size = 8
    points: Size = 4  # samples a head takes around each reference point
    blocks: Size = 6
    neck: Count = 0  # the width of a convolution that reads the patches and their rays first; 0 has none
    keep_heights: bool = False  # join a cell's heights side by side, where Eq. 4 sums them
    depth_consistency: bool = True  # Eq. 5
    depth_bins: Size = 32
    depth_width: Size = 128

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_heads(self.width, self.heads)
        return self


class BEVConfig(BEVShape):
    enabled: bool | Literal["auto"] = "auto"  # auto: when the data has patch features
    frozen: bool = False  # needs `bev_init` or `init`
    depth_loss: Amount = 0.1  # its weight, where the data has depth maps

    def shape(self) -> BEVShape:
        return BEVShape(**self.model_dump(include=set(BEVShape.model_fields)))
