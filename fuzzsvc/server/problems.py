"""What is wrong with a field, for scripts and in the user's words."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, Field

LONGEST_TEXT = 2_000  # A message may quote the request.
# By pydantic's type of error, filled in from its context.
WORDING = {
    "missing": "this is required",
    "extra_forbidden": "there is no such field",
    "literal_error": "choose {expected}",
    "greater_than": "give a number greater than {gt:,.20g}",
    "greater_than_equal": "give at least {ge:,}",
    "less_than": "give a number below {lt:,}",
    "less_than_equal": "give at most {le:,.20g}",
    "string_too_short": "this cannot be blank",
    "string_too_long": "use at most {max_length:,} characters",
    "too_short": "choose at least {min_length:,}",
    "too_long": "choose at most {max_length:,}, not {actual_length}",
    "int_parsing_size": "this number is too large",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "give a whole number"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "give a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "give true or false"),
    **dict.fromkeys(("string_type", "string_unicode"), "give plain text"),
    **dict.fromkeys(
        ("datetime_from_date_parsing", "datetime_parsing", "timezone_aware"),
        "give a time with its zone, such as 2030-01-31T12:00:00Z",
    ),
}


class Problem(BaseModel):
    loc: list[str | int] = Field(description="`body`, `query` or `path`, then the field")
    msg: str
    advice: str = Field(description="The same for people, to stand beside the field")
    type: str


def problem(
    place: Sequence[str | int], message: str, kind: str, advice: str = ""
) -> dict[str, Any]:
    """Unlike FastAPI's own, it does not echo the input, which can be megabytes."""
    parts = [part[:LONGEST_TEXT] if isinstance(part, str) else part for part in place]
    texts = {"msg": message[:LONGEST_TEXT], "advice": (advice or message)[:LONGEST_TEXT]}
    return {"loc": parts, **texts, "type": kind}


def from_validator(error: Mapping[str, Any]) -> dict[str, Any]:
    """Only a script can cause a type without wording, and its author wants pydantic's words."""
    advice = WORDING.get(error["type"], "").format_map(error.get("ctx", {}))
    return problem(error["loc"], error["msg"].removeprefix("Value error, "), error["type"], advice)
