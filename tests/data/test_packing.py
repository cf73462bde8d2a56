import torch
from hypothesis import given
from hypothesis import strategies as st

from bevinstructor.data.packing import TOKEN_MULTIPLE, Text, pack


def tokens(low, high):
    return st.lists(st.integers(1, 99), min_size=low, max_size=high).map(tuple)


TEXTS = st.lists(
    st.builds(Text, st.integers(0, 2), st.sampled_from([(7,), (7, 8, 9)]), tokens(0, 9), tokens(0, 70)),
    min_size=1,
    max_size=8,
)


@given(TEXTS)
def test_each_target_is_predicted_from_exactly_its_own_text(texts):
    packed = pack(texts, 3)
    rows = [
        block.keys_SK[segment][visible] for block in packed.blocks
        for segment, of_segment in enumerate(block.visible_SQK) for visible in of_segment
    ]  # fmt: skip
    assert all(len(row) for row in rows)  # a query that saw nothing would turn the softmax to NaN
    wanted = [(t.route, t.shared + t.given + t.target[:i], token) for t in texts for i, token in enumerate(t.target)]
    for (route, before, token), predictor, target in zip(wanted, packed.predictors, packed.targets, strict=True):
        seen = rows[packed.from_blocks_N[predictor]]
        assert (tuple(packed.ids_N[seen].tolist()), target) == (before, token)
        assert packed.positions_N[seen].tolist() == list(range(len(before)))
        assert (packed.from_routes_N[seen] // packed.routes_BR.shape[1] == route).all()
        assert (packed.routes_BR.flatten()[packed.from_routes_N[seen]] == seen).all()


@given(TEXTS)
def test_runs_and_distinct_tokens_spell_the_same_texts(texts):
    packed = pack(texts, 3)
    runs, distinct = packed.runs, packed.distinct
    twin_N = distinct.tokens_M[distinct.from_distinct_N]
    for text, run in zip(texts, runs.tokens_T.tensor_split(runs.bounds[1:-1].tolist()), strict=True):
        assert tuple(packed.ids_N[run].tolist()) == text.shared + text.given + text.target[:-1]
        assert torch.equal(runs.tokens_T[runs.from_runs_N[run]], run)
        assert torch.equal(packed.ids_N[twin_N[run]], packed.ids_N[run])
        assert torch.equal(twin_N[run][len(text.shared) :], run[len(text.shared) :])
    assert runs.longest == runs.bounds.diff().max()
    needed = sum(map(len, {text.shared for text in texts})) + sum(len(text.given + text.target[:-1]) for text in texts)
    assert len(twin_N.unique()) == needed


@given(TEXTS)
def test_a_route_reads_its_task_sentence_once(texts):
    needed = sum(len(shared) for _, shared in {text[:2] for text in texts})
    needed += sum(len(text.given + text.target[:-1]) for text in texts)
    assert 0 <= len(pack(texts, 3).ids_N) - needed < TOKEN_MULTIPLE
