"""How a route asks for texts: it yields what to continue and how, and is sent the answers."""

from collections.abc import Generator, Sequence

from bevinstructor.data.packing import Text
from bevinstructor.inference.search import Hypothesis, Search

type Request = tuple[Text, Search]
type Chain[T] = Generator[Request, Hypothesis, T]  # one text after another
type Dialogue[T] = Generator[Sequence[Request], Sequence[Hypothesis], T]  # several at a time


def together[T](chains: Sequence[Chain[T]]) -> Dialogue[list[T]]:
    asked, results = dict(enumerate(map(next, chains))), {}
    while asked:
        answers = yield list(asked.values())
        for index, answer in zip(list(asked), answers, strict=True):
            try:
                asked[index] = chains[index].send(answer)
            except StopIteration as stop:
                results[index] = stop.value
                del asked[index]
    return [results[index] for index in range(len(chains))]
