"""Drawing from several endless streams in fixed shares."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import count


def mix[T](streams: Sequence[Callable[[int], Iterator[T]]], weights: Sequence[float], start: int) -> Iterator[T]:
    """From position `start`. Each stream is opened at the position that it has reached by then.

    Turns follow a rule, not chance: of the first n samples, the first stream gives n times its share, rounded down.
    So the shares hold in every batch, and seeking reads nothing.
    """
    if len(streams) == 1:
        yield from streams[0](start)
        return
    part, whole = (Fraction(weights[0]) / sum(map(Fraction, weights))).as_integer_ratio()
    given = start * part // whole
    first, others = streams[0](given), mix(streams[1:], weights[1:], start - given)
    for position in count(start):
        yield next(first if (position + 1) * part // whole > position * part // whole else others)
