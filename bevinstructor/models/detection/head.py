"""Boxes from a BEV. A dense map of scores seeds the queries, and a decoder settles between them.

U panoramas, G cells, C classes, Q queries, H heads, D the BEV's width, W the head's. A box is its centre and its sizes.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bevinstructor.config import BEVShape, HeadConfig
from bevinstructor.data.scene import CLASSES
from bevinstructor.models.attention import Norm, Transformer, embedding, look_up
from bevinstructor.models.bev.grid import cell_centres

RARE = math.log(0.02)  # where scores start
MAX_LOG_SIZE = 4.0


class Found(NamedTuple):
    heat_UGC: Tensor  # logits
    label_UQ: Tensor
    seed_UQ2: Tensor  # the centre of each query's cell
    seed_box_UQ6: Tensor
    box_UQ6: Tensor
    score_UQ: Tensor  # logits


class ConvBlock(nn.Module):
    def __init__(self, width: int, cells: int) -> None:
        super().__init__()
        self.cells, self.norm = cells, Norm(width)
        self.convs = nn.Sequential(conv(width), nn.ReLU(inplace=True), conv(width))

    def forward(self, x_UGW: Tensor) -> Tensor:
        maps = self.norm(x_UGW).unflatten(1, (self.cells, self.cells)).permute(0, 3, 1, 2)
        return x_UGW + self.convs(maps).permute(0, 2, 3, 1).flatten(1, 2)


def conv(width: int) -> nn.Module:
    return nn.Conv2d(width, width, 3, padding=1)


class BoxShift(nn.Module):
    """Moves and scales a box. Cameras measure along and across the line of sight, so a move may use those axes too."""

    def __init__(self, width: int, extra: int = 0) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(width, 2 * width), nn.Linear(2 * width, 8 + extra)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, x_UQW: Tensor, box_UQ6: Tensor) -> tuple[Tensor, Tensor]:
        """The new box, and the extra outputs."""
        out = self.out(F.gelu(self.hidden(x_UQW))).float()
        x, y = F.normalize(box_UQ6[..., :2], dim=-1).unbind(-1)
        along, across = out[..., 6], out[..., 7]
        polar = torch.stack([along * x + across * y, along * y - across * x, torch.zeros_like(x)], -1)
        log_size = (box_UQ6[..., 3:].log() + out[..., 3:6]).clamp(-MAX_LOG_SIZE, MAX_LOG_SIZE)
        return torch.cat([box_UQ6[..., :3] + (out[..., :3] + polar) / 2, log_size.exp()], -1), out[..., 8:]


class DetectionHead(nn.Module):
    centres_G2: Tensor
    reach_H11: Tensor

    def __init__(self, config: HeadConfig, bev: BEVShape) -> None:
        super().__init__()
        width, self.cell_m = config.width, 2 * bev.radius_m / bev.cells
        self.count = min(config.queries, bev.cells**2 * len(CLASSES))
        self.register_buffer("centres_G2", torch.tensor(cell_centres(bev), dtype=torch.float32), persistent=False)
        # Each head's attention fades with distance at a rate of its own, from about one cell to the whole grid.
        self.register_buffer("reach_H11", torch.logspace(0, -1, config.heads)[:, None, None] * -2, persistent=False)
        self.content, self.position = nn.Linear(bev.width, width), embedding(bev.cells**2, width, std=0.1)
        self.mix = nn.Sequential(*(ConvBlock(width, bev.cells) for _ in range(config.convolutions)), Norm(width))
        self.heat = nn.Linear(width, len(CLASSES))
        nn.init.constant_(self.heat.bias, RARE)
        self.classes = embedding(len(CLASSES), width, std=0.5)
        self.seed_box = BoxShift(width)
        self.seed = nn.Linear(7, width)
        self.decoder = Transformer(width, config.heads, config.blocks, reads_memory=True)
        self.box = BoxShift(width, extra=1)

    def _fade(self, distance_m: Tensor, dtype: torch.dtype) -> Tensor:
        return (distance_m / self.cell_m).to(dtype)[:, None] * self.reach_H11.to(dtype)

    def forward(self, bev_UGD: Tensor) -> Found:
        dtype = bev_UGD.dtype
        cells_UGW = self.mix(self.content(bev_UGD) + self.position)
        heat_UGC = self.heat(cells_UGW).float()

        # A query is a cell and a class, since one cell often holds several objects.
        heat_UQ, best_UQ = heat_UGC.detach().flatten(1).topk(self.count)
        cell_UQ, label_UQ = best_UQ // len(CLASSES), best_UQ % len(CLASSES)
        first_U1 = torch.arange(len(cell_UQ), device=cell_UQ.device)[:, None] * len(self.centres_G2)
        queries_UQW = look_up(cells_UGW.flatten(0, 1), first_U1 + cell_UQ) + look_up(self.classes, label_UQ)
        seed_UQ2 = self.centres_G2[cell_UQ]
        start_UQ6 = F.pad(F.pad(seed_UQ2, (0, 1)), (0, 3), value=self.cell_m)
        seed_box_UQ6, _ = self.seed_box(queries_UQW, start_UQ6)

        box_UQ6 = seed_box_UQ6.detach()
        centre_UQ3 = box_UQ6[..., :3]
        code = [centre_UQ3 - start_UQ6[..., :3], box_UQ6[..., 3:].log(), 4 * heat_UQ.sigmoid()[..., None]]
        other_class = label_UQ[:, :, None] != label_UQ[:, None]
        apart_UQQ = torch.cdist(centre_UQ3, centre_UQ3) + other_class * self.cell_m
        away_UQG = torch.cdist(centre_UQ3[..., :2], self.centres_G2[None])
        queries_UQW = queries_UQW + self.seed(torch.cat(code, -1).to(dtype))
        queries_UQW = self.decoder(queries_UQW, cells_UGW, self._fade(apart_UQQ, dtype), self._fade(away_UQG, dtype))
        box_UQ6, score_UQ1 = self.box(queries_UQW, box_UQ6)
        return Found(heat_UGC, label_UQ, seed_UQ2, seed_box_UQ6, box_UQ6, heat_UQ + score_UQ1.squeeze(-1))
