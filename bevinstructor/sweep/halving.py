"""When ASHA may judge a training."""

from bevinstructor.config import SweepConfig
from bevinstructor.training.journal import Entry

CLOSED_STEPS = 300  # from cold, SmolLM2 with gates at a rate of 1e-2 ignores the route at step 100 and uses it by 300
OPEN_GAP = 0.02  # in nats a token: the rise in loss under the wrong route that shows the gates to be open


def grace_steps(config: SweepConfig) -> int:
    return config.sweep.grace or max(CLOSED_STEPS, config.steps // 4)


def may_judge(entry: Entry) -> bool:
    """Behind closed gates every setting writes the same text, so a training that is slow to open them is given until
    half way. Nothing is saved by stopping one that has ended.
    """
    used = entry.metrics["val/budget_used"]
    return used < 1 and (entry.metrics["val/wrong_route_gap"] >= OPEN_GAP or used >= 0.5)
