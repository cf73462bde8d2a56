from collections import Counter
from itertools import count, islice

from hypothesis import given
from hypothesis import strategies as st

from bevinstructor.data.batches import training_examples
from bevinstructor.data.mixing import mix

WEIGHTS = st.lists(st.floats(0.01, 100), min_size=1, max_size=5)


def numbered(weights, start, length):
    streams = [lambda first, source=source: ((source, n) for n in count(first)) for source in range(len(weights))]
    return list(islice(mix(streams, weights, start), length))


@given(WEIGHTS, st.integers(0, 300))
def test_seeking_gives_the_rest_of_the_whole_order(weights, start):
    assert numbered(weights, start, 50) == numbered(weights, 0, start + 50)[start:]


@given(WEIGHTS, st.integers(0, 10**9))
def test_any_stretch_has_the_shares_and_skips_no_sample(weights, start):
    drawn = numbered(weights, start, 500)
    for source, weight in enumerate(weights):
        own = [number for origin, number in drawn if origin == source]
        assert abs(len(own) / 500 - weight / sum(weights)) < 0.01
        assert own == list(range(min(own, default=0), min(own, default=0) + len(own)))


def test_training_takes_the_asked_shares_whatever_the_splits_sizes(plan_for, data):
    splits = ["splits.train=demo_train,demo_val_seen", "splits.val=demo_val_unseen", "splits.weights=0.3,0.7"]
    config, small = plan_for(*splits, "workers=2").config, {route.id for route in data.routes("demo_val_seen")}
    steps = [step for rank in (0, 1) for step in islice(training_examples(data, config, rank, 11), 20)]
    drawn = Counter(example.route.id in small for parts in steps for part in parts for example in part)
    assert drawn == {False: 30, True: 70}
