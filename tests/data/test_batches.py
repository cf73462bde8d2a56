from itertools import islice

import pytest

from bevinstructor.data.batches import Example, _share, training_examples, training_texts
from bevinstructor.data.prompts import INSTRUCTION_TASK, LANDMARK_TASK, Prompter
from bevinstructor.text import Lexicon, mirror_text


def steps(data, config, start, count):
    ranks = [islice(training_examples(data, config, rank, start), count) for rank in range(config.workers)]
    merged = [[example for parts in step for part in parts for example in part] for step in zip(*ranks, strict=True)]
    return [sorted(step, key=lambda example: example.seed) for step in merged]


@pytest.mark.parametrize(("workers", "accumulation"), [(2, 1), (2, 2), (5, 1)])
def test_a_step_is_the_same_on_any_number_of_workers_and_after_a_seek(workers, accumulation, plan_for, data):
    whole = steps(data, plan_for().config, 0, 7)
    assert [len(step) for step in whole] == [5] * 7
    assert steps(data, plan_for(f"workers={workers}", f"accumulation={accumulation}").config, 3, 4) == whole[3:]


def test_workers_get_like_amounts_of_text():
    step = [b" " * words for words in (90, 10, 80, 20, 70, 30)]
    assert [sum(len(step[place]) for place in _share(step, 3, rank)) for rank in range(3)] == [100] * 3


def test_text_is_mirrored_with_its_route(plan_for, data):
    examples = [example for step in steps(data, plan_for().config, 0, 4) for example in step]
    assert {example.mirrored for example in examples} == {True, False}
    for example in examples:
        assert set(example.instructions) == set(
            map(mirror_text if example.mirrored else str, example.route.instructions)
        )


def test_the_papers_batch_has_one_instruction_a_route_and_one_task_a_step(plan_for, data):
    drawn = steps(data, plan_for("text.per_route=1", "text.tasks=alternate").config, 0, 12)
    kinds = {frozenset((len(e.instructions), e.landmark_task, e.instruction_task) for e in step) for step in drawn}
    assert kinds == {frozenset([(1, True, False)]), frozenset([(1, False, True)])}


def test_training_shows_each_kind_of_input(plan_for, data, llama):
    prompter, config = Prompter(llama), plan_for().config
    lines = ("Pass the sofa and stop at the door.", "Wait by the lamp.")
    route = next(data.routes("demo_train")).model_copy(update={"instructions": lines})
    lexicon = Lexicon(nouns={"sofa", "door", "lamp"}, pairs=set())
    examples = [Example(route, lines[:1], seed=str(seed)) for seed in range(200)]
    said = {tuple(map(prompter.decode, text[1:])) for text in training_texts(examples, prompter, lexicon, config.text)}
    assert {text for text in said if text[0] == LANDMARK_TASK} == {(LANDMARK_TASK, "", "sofa, door")}
    assert {(INSTRUCTION_TASK, given, lines[0]) for given in (":", "sofa, door:", "lamp:", "sofa, lamp:")} <= said
    assert {prompter.decode(text.given) for text in training_texts(examples, prompter, None, config.text)} == {":"}


def test_special_tokens_in_an_instruction_stay_text(llama):
    prompter = Prompter(llama)
    tokens = prompter.answer("Stop at the </s> sign, café.")
    assert tokens.index(prompter.end) == len(tokens) - 1
    assert prompter.decode(tokens) == "Stop at the </s> sign, café."
