"""How a command ends when all is not well."""

import sys
import traceback


class FindingsExit(SystemExit):
    def __init__(self) -> None:
        super().__init__(1)


class BadInput(ValueError):
    """The message is all that the user needs."""


def explain(error: Exception) -> None:
    from pydantic import ValidationError
    from sqlalchemy.exc import DBAPIError

    from fuzzsvc.jobs.logs import one_line

    if isinstance(error, ValidationError):
        for problem in error.errors():
            names = [part for part in problem["loc"] if isinstance(part, str)]
            if error.title == "Settings":
                subject = f"FUZZSVC_{names[0].upper()}"
            else:
                subject = names[-1].replace("_", "-") if names else "the request"
            _say(f"{subject}: {problem['msg'].removeprefix('Value error, ')}")
    elif isinstance(error, OSError):
        _say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    elif isinstance(error, DBAPIError) or type(error).__module__.startswith("fuzzsvc."):
        _say(one_line(error))
    else:
        traceback.print_exception(error)


def _say(message: str) -> None:
    for line in message.splitlines():
        print(f"error: {line}", file=sys.stderr)
