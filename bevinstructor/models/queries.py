"""A few tokens for each step (Eq. 7).

B routes, T steps of the longest, S steps in all, Q queries a step, P = T * Q prompts, D the model's width.
"""

from typing import NamedTuple

from torch import Tensor, nn

from bevinstructor.config import ModelConfig
from bevinstructor.models.attention import Transformer, embedding, hide


class RouteTokens(NamedTuple):
    tokens_BPD: Tensor
    real_BP: Tensor  # False in the steps past a route's end


class QueryTransformer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, heads = config.width, config.heads
        self.action_queries = config.action_queries
        self.queries = embedding(config.queries, width, std=0.5)
        self.within = Transformer(width, heads, config.query_blocks, reads_memory=True, dropout=config.dropout)
        self.across = None
        if config.route_blocks:
            self.across = Transformer(width, heads, config.route_blocks, reads_memory=False, dropout=config.dropout)

    def forward(self, observation: Tensor, action_S1D: Tensor, real_BT: Tensor, place_S: Tensor) -> RouteTokens:
        queries_SQD = self.queries.expand(len(observation), -1, -1)
        if self.action_queries:
            queries_SQD = queries_SQD + action_S1D
        steps_SQD = self.within(queries_SQD, observation)  # Eq. 7
        padded = steps_SQD.new_zeros(real_BT.numel(), *self.queries.shape).index_copy(0, place_S, steps_SQD)
        real_BP = real_BT.repeat_interleave(len(self.queries), 1)
        tokens_BPD = padded.view(*real_BP.shape, -1)
        if self.across is not None:
            tokens_BPD = self.across(tokens_BPD, bias=hide(real_BP[:, None, None], tokens_BPD.dtype))
        return RouteTokens(tokens_BPD, real_BP)
