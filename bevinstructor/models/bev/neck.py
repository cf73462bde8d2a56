"""A convolution over the patch maps, before they are lifted.

U panoramas, K cameras, N patches, F their width, W the neck's.
"""

import numpy as np
import torch
from torch import Tensor, nn

from bevinstructor.data.features import Features


class Neck(nn.Module):
    """Each patch is told its ray, since depth along the optical axis depends on where in the picture a thing is."""

    rays_KN4: Tensor

    def __init__(self, patches: Features, width: int) -> None:
        super().__init__()
        self.side = patches.side
        rays = patches.rig.rays(self.side, self.side).reshape(len(patches.rig), -1, 3)
        length = np.linalg.norm(rays, axis=-1, keepdims=True)
        code = np.concatenate([rays / length, 4 * np.log(length)], -1)
        self.register_buffer("rays_KN4", torch.tensor(code, dtype=torch.float32), persistent=False)
        self.content = nn.Linear(patches.width, width, bias=False)
        self.ray = nn.Linear(4, width)
        self.conv = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, patches_UKNF: Tensor) -> Tensor:
        x_UKNW = (self.content(patches_UKNF) + self.ray(self.rays_KN4.to(patches_UKNF.dtype))).relu_()
        maps = x_UKNW.flatten(0, 1).unflatten(1, (self.side, self.side)).permute(0, 3, 1, 2)
        return x_UKNW + self.conv(maps).permute(0, 2, 3, 1).reshape(x_UKNW.shape).relu()
