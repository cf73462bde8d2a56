import csv

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bevinstructor.cluster.sweep import sweep
from bevinstructor.data.batches import Example
from bevinstructor.errors import InputError
from bevinstructor.inference.saved import read_weights
from bevinstructor.recipes import load_config, load_sweep_config
from bevinstructor.sweep.halving import grace_steps, may_judge
from bevinstructor.sweep.results import rank, write_table, write_winner
from bevinstructor.sweep.space import Space
from bevinstructor.sweep.trials import Trial
from bevinstructor.training.journal import Entry
from tests import tiny


def space(*settings, recipe="r2r_cpu"):
    return Space.of(load_sweep_config(recipe, ["data=d", "out=o", *settings]))


def test_a_sweep_over_ranges_reads_back_from_its_record():
    ranges = ["sweep.space.optim.lr=log:1e-4..1e-2", "sweep.space.model.queries=2..8", "sweep.space.seed=1,2"]
    config = load_sweep_config("r2r_cpu", ["data=d", "out=o", "sweep.search=random", *ranges])
    assert type(config).model_validate(config.model_dump(mode="json")) == config


def test_decodings_share_a_training():
    for made in (space(), space(recipe="r2r_sweep")):
        assert (len(made.points()), len(made.decodings)) == (4, 3)
        assert set(made.points()[0]) == {"model.queries", "model.adapter.layers"}


def test_a_file_and_a_command_line_give_the_same_space(tmp_path):
    written = """
        base: r2r_sweep
        sweep:
          space:
            model: {queries: [4, 10, 4], adapter: {layers: null}}
            text.per_route: [null, 1]
            optim.betas: [[0.9, 0.98], [0.8, 0.9]]
            model.action_metres: [true, false]
    """
    (file := tmp_path / "sweep.yaml").write_text(written, encoding="utf-8-sig", newline="\r\n")
    typed = ["model.queries=[4, 10]", "model.adapter.layers=null", "text.per_route=null,1"]
    typed += ["optim.betas=[0.9,0.98],[0.8,0.9]", "model.action_metres=true,false"]
    one, other = space(recipe=str(file)), space(*(f"sweep.space.{text}" for text in typed), recipe="r2r_sweep")
    assert one.axes == other.axes and len(one.points()) == 16
    last = one.settings(one.points()[-1])
    assert (last.model.queries, last.text.per_route, last.optim.betas) == (10, 1, (0.8, 0.9))
    assert not last.model.action_metres and one.settings(one.points()[0]).text.per_route is None


@given(st.integers(0, 1000), st.integers(1, 30))
def test_random_points_are_seeded_distinct_and_in_range(seed, trials):
    settings = ["sweep.search=random", f"sweep.seed={seed}", f"sweep.trials={trials}"]
    made = space(*settings, "sweep.space.optim.lr=log:1.234e-5..1e-2", "sweep.space.model.queries=1..3")
    configs = [made.settings(point) for point in made.points()]
    assert made.points() == made.points() and len(set(configs)) == trials
    assert all(1.234e-5 <= config.optim.lr <= 1e-2 and config.model.queries in (1, 2, 3) for config in configs)


def test_a_small_space_is_not_drawn_twice():
    assert len(space("sweep.search=random", "sweep.space.model.queries=1..3").points()) == 3


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("sweep.space.text.max_tokenz=1,2", "unknown key 'max_tokenz'. Did you mean 'max_tokens'"),
        ("sweep.space.model.query_blocks=1,many", "model.query_blocks is 'many'"),
        ("sweep.space.text.max_tokens=200,5", r"text.max_tokens=5: An instruction of route \d+"),
        ("sweep.space.decode.strategy=greedy,best", "decode.strategy is 'best'"),
        ("sweep.space.optim.lr=1e-4..1e-3", "a grid needs a list"),
        ("sweep.space.optim.lr=log:0..1", "It must rise, from above 0"),
        ("sweep.space.splits.val=a,b", "splits.val cannot be swept"),
        ("sweep.space.steps=1,2", "steps is set to 6, but also swept"),
        ("sweep.space.seed=[1,2", "Write values as 4,10"),
        ("splits.val=demo_val_unseen", "would spoil its scores"),
        ("sweep.trials=100000", "the limit is 2000"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(setting, message, settings_for, tmp_path):
    with pytest.raises(InputError, match=message):
        sweep(load_sweep_config("demo", settings_for(f"out={tmp_path / 'out'}", setting)))
    assert not (tmp_path / "out").exists()


def test_train_names_the_command_for_a_sweeps_recipe():
    with pytest.raises(InputError, match="Run it with `bevinstructor sweep`"):
        load_config("r2r_sweep", ["data=d", "out=o"])


@pytest.mark.parametrize(("queries", "layers"), [(1, 3), (4, 1)])
def test_n_q_sets_the_prompts_and_n_a_the_adapted_layers(queries, layers, plan_for):
    made = space(f"sweep.space.model.queries={queries}", f"sweep.space.model.adapter.layers={layers}")
    task = tiny.make_task(plan_for(*(f"{key}={value}" for key, value in made.points()[0].items()), "workers=1"))
    batch = task.batch([Example(task.val_routes[0], ["Stop."])])
    pairs = task.model.language.prompt_pairs(task.model.encoder(batch.observations)[0].tokens_BPD)
    assert [pair.shape[-2] for pair in pairs] == [queries * len(task.val_routes[0].steps)] * layers
    trained = {int(name.split(".")[2]) for name in task.model.own_parameters() if name.startswith("language.layers")}
    assert trained == set(range(3 - layers, 3))


def test_asha_waits_for_the_gates():
    assert [grace_steps(space(f"steps={steps}").config) for steps in (400, 20000)] == [300, 5000]
    cases = {(0.3, 0.001): False, (0.3, 0.1): True, (0.5, 0.001): True, (1.0, 0.1): False}
    for (used, gap), judged in cases.items():
        metrics = {"val/budget_used": used, "val/wrong_route_gap": gap}
        assert may_judge(Entry(task="speaker", step=1, metrics=metrics)) == judged


def test_the_winner_has_finished_and_the_table_holds_no_formula(tmp_path):
    made = space("sweep.space.model.llm=a,b,=cmd", f"out={tmp_path}")
    trials = [Trial(made, point) for point in made.points()]
    trials[0].note(stopped_at=300, rows={"as configured": {"cider": 0.9}})
    trials[1].note(rows={"as configured": {"cider": 0.5}})
    trials[2].note(error="no such model")
    write_table(rank(Trial.begun(made)), tmp_path / "table.csv")
    rows = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert [(row["model.llm"], row["cider"], row["status"]) for row in rows] == [
        ("b", "0.5000", "finished"),
        ("a", "0.9000", "stopped at step 300"),
        ("'=cmd", "", "failed: no such model"),
    ]


def test_a_new_winner_replaces_the_model_even_if_only_its_weights_differ(plan_for, tmp_path):
    made, card = space("sweep.space.seed=1,2", f"out={tmp_path}"), plan_for().card
    for seed, point in enumerate(made.points(), 1):
        trial = Trial(made, point)
        trial.model().parent.mkdir(parents=True)
        card.save(trial.model(), {"seed": torch.tensor(seed)})
        trial.note(rows={"as configured": {"cider": seed}})
        write_winner(rank(Trial.begun(made))[0], tmp_path)
        assert (
            read_weights(tmp_path / "model")["seed"] == load_config(str(tmp_path / "best.yaml"), ["out=o"]).seed == seed
        )
