"""The two tasks' words, as tokens. Training and generation both build their texts here."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path

from bevinstructor.data.packing import Text
from bevinstructor.data.route import Route
from bevinstructor.errors import InputError
from bevinstructor.text import merge_landmarks

LANDMARK_TASK = "Please extract key landmarks."
INSTRUCTION_TASK = "According to the key landmarks, please generate instructions."


class Prompter:
    def __init__(self, base: Path) -> None:
        from transformers import AutoTokenizer  # slow, and a detector has no use for it

        broken = InputError(f"{base} has no working tokenizer. Copy in all of the base model's tokenizer files.")
        try:
            tokenizer = AutoTokenizer.from_pretrained(base, trust_remote_code=False)
        except (OSError, ValueError, TypeError) as error:
            raise broken from error
        self.end: int = tokenizer.eos_token_id
        self._start = () if tokenizer.bos_token_id is None else (tokenizer.bos_token_id,)
        self._tokenizer = tokenizer.backend_tokenizer
        self._tokenizer.encode_special_tokens = True  # "</s>" in an instruction is text
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._name_target = False
        # Given a config but no vocabulary, transformers builds a tokenizer that drops every word.
        if self.end is None or self.decode(self.encode(LANDMARK_TASK)) != LANDMARK_TASK:
            raise broken
        self._tasks = {task: self._start + self.encode(task) for task in (LANDMARK_TASK, INSTRUCTION_TASK)}

    def naming_targets(self, named: bool) -> Prompter:
        """The same tokenizer, with task sentences that start with the route's target, or that do not."""
        other = copy(self)
        other._name_target = named
        return other

    def vocabulary(self, size: int) -> list[str | None]:
        return [self._tokenizer.id_to_token(token) for token in range(size)]

    def encode(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return " ".join(self._tokenizer.decode(list(tokens), skip_special_tokens=True).split())

    def answer(self, text: str) -> tuple[int, ...]:
        return (*self.encode(f" {text}" if text else ""), self.end)

    def _sentence(self, task: str, route: Route) -> tuple[int, ...]:
        return self._start + self.encode(f"Target: {route.target}. {task}") if self._name_target else self._tasks[task]

    def landmark_task(self, index: int, route: Route, landmarks: Sequence[str] | None = None) -> Text:
        target = () if landmarks is None else self.answer(", ".join(landmarks))
        return Text(index, self._sentence(LANDMARK_TASK, route), (), target)

    def instruction_task(self, index: int, route: Route, landmarks: Sequence[str]) -> Text:
        given = self.encode(f" {', '.join(landmarks)}:" if landmarks else ":")
        return Text(index, self._sentence(INSTRUCTION_TASK, route), given)

    def read_landmarks(self, tokens: Sequence[int], ended: bool) -> list[str]:
        """A list that did not end loses its last name, which may be half a word."""
        names = self.decode(tokens).split(",")
        return merge_landmarks(filter(None, map(str.strip, names if ended else names[:-1])))
