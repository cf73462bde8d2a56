"""Options that take several values."""

from typing import Any

from typer.core import TyperCommand


class ManyValues(TyperCommand):
    """A list option whose metavar ends in `...` takes every word up to the next option, as shell patterns need."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = [item for item in self.params if item.multiple and (item.metavar or "").endswith("...")]
        many = {flag for item in lists for flag in item.opts}
        words: list[str] = []
        flag = ""
        for word in args:
            if word.startswith("-"):
                flag = word.partition("=")[0]
            elif flag in many and words[-1] != flag:
                words.append(flag)  # the parser takes one value for each mention
            words.append(word)
        return super().parse_args(ctx, words)
