"""The adapted model written the plain way: hooks on the stock model, a padded row for each text, nothing shared."""

from contextlib import ExitStack

import torch
from torch.nn.utils.rnn import pad_sequence


def adapt(hooks, stock, ours, tokens_BPD, projected, real_BP):
    attention, mlp, width = stock.self_attn, stock.mlp, stock.self_attn.head_dim
    offsets = {name: scale.offset for name, scale in ours.scales.items()}
    key_offset, value_offset = offsets["key_value"].chunk(2)
    scaled = {
        attention.q_proj: offsets["query"],
        attention.k_proj: key_offset,
        attention.v_proj: value_offset,
        attention.o_proj: offsets["out"],
        mlp.gate_proj: offsets["gate"],
        mlp.up_proj: offsets["up"],
        mlp.down_proj: offsets["down"],
    }
    for linear, offset in scaled.items():
        hooks.enter_context(linear.register_forward_hook(lambda _, __, y, offset=offset: y * (1 + offset)))
    steps = projected.shape[1] // len(ours.prompt.embedding)
    prompts = stock.input_layernorm(projected + ours.prompt.embedding.repeat(steps, 1))
    own_k, own_v = ours.prompt.own(tokens_BPD).chunk(2, -1) if ours.prompt.own else (0, 0)
    k, v = (
        x.unflatten(-1, (-1, width)).repeat_interleave(attention.num_key_value_groups, 2)
        for x in (attention.k_proj(prompts) + own_k, attention.v_proj(prompts) + own_v)
    )
    queries = []

    def add_prompts(_, inputs):
        scores = torch.einsum("blhc,bphc->bhlp", queries.pop().unflatten(-1, (-1, width)), k) / width**0.5
        weights = scores.masked_fill(~real_BP[:, None, None], -torch.inf).softmax(-1)
        return inputs[0] + torch.einsum("h,bhlp,bphc->blhc", ours.prompt.gate.tanh(), weights, v).flatten(2)

    hooks.enter_context(attention.q_proj.register_forward_hook(lambda _, __, q: queries.append(q)))
    hooks.enter_context(attention.o_proj.register_forward_pre_hook(add_prompts))


def run(stock, language, tokens, **inputs):
    """`tokens` holds each row's route tokens, [P, D]."""
    tokens_BPD = pad_sequence(tokens, batch_first=True)
    real_BP = pad_sequence([torch.ones(len(row), dtype=torch.bool) for row in tokens], batch_first=True)
    with ExitStack() as hooks:
        for stock_layer, layer in zip(stock.model.layers, language.layers, strict=True):
            if layer.prompt is not None:
                adapt(hooks, stock_layer, layer, tokens_BPD, language.project(tokens_BPD), real_BP)
        return stock(**inputs, use_cache=False)


def mean_loss(stock, language, tokens, texts):
    rows = [torch.tensor(text.shared + text.given + text.target) for text in texts]
    labels = [torch.tensor([-100] * len(text.shared + text.given) + list(text.target)) for text in texts]
    ids, labels = pad_sequence(rows, batch_first=True), pad_sequence(labels, batch_first=True, padding_value=-100)
    return run(stock, language, [tokens[text.route] for text in texts], input_ids=ids, labels=labels).loss
