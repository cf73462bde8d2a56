"""Pydantic's findings in a user's words."""

from pydantic import ValidationError


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"])) or "the content"
    if problem["type"] == "missing":
        return f"{field} is missing"
    return f"{field} is {problem['input']!r:.60} ({problem['msg']})"
