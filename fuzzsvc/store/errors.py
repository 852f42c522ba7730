"""Why the store refuses a request. The messages are meant for users."""


class Refusal(Exception):
    """The request changed nothing."""


class NotFound(Refusal):
    """There is no such row."""


class Conflict(Refusal):
    """The request is well formed, but the present state rules it out."""


class Invalid(Refusal):
    """A field of the request is wrong."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(f"{field}: {reason}")
        self.field = field
        self.reason = reason
