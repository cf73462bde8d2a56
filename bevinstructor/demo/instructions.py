"""Template instructions. "Left" and "right" only ever name turns, and the only objects named are the landmarks."""

from collections.abc import Sequence

import numpy as np

from bevinstructor.demo.walks import Walk

STARTS = ("Walk forward", "Go straight", "Walk ahead", "Head forward")
TURNS = ("turn {side} at the {name}", "take a {side} at the {name}", "make a {side} at the {name}")
ONWARD = ("Keep going and", "Continue and", "Walk on and", "Then")
STOPS = ("stop at", "stop next to", "wait by", "wait near")
ROOM_SHARE = 0.3


def describe(walk: Walk, rng: np.random.Generator) -> str:
    def pick(options: Sequence[str]) -> str:
        return options[int(rng.integers(len(options)))]

    *on_the_way, goal = walk.landmarks
    ending = f"{pick(STOPS)} the {goal}"
    if len(walk.turns) == 2:  # long enough without the usual opening or the room
        first, second = (pick(TURNS).format(side=s, name=n) for s, n in zip(walk.turns, on_the_way, strict=True))
        return f"{first.capitalize()}, then {second}. {ending.capitalize()}."
    if walk.turns:
        middle = "and " + pick(TURNS).format(side=walk.turns[0], name=on_the_way[0])
    else:
        middle = pick(("past the ", "and pass the ")) + " and the ".join(on_the_way)
    room = f" in the {walk.goal_room}" if rng.random() < ROOM_SHARE else ""
    return f"{pick(STARTS)} {middle}. {pick(ONWARD)} {ending}{room}."
