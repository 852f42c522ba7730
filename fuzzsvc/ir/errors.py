"""Why a program is refused."""


class InvalidProgram(ValueError):
    """A program breaks a named validity rule."""

    def __init__(self, rule: str, reason: str, clash: tuple[int, int] | None = None) -> None:
        super().__init__(rule, reason, clash)
        self.rule = rule
        self.reason = reason
        # The two sizes that had to agree. The reducer repairs shapes from this.
        self.clash = clash
        self.subject = ""
        self.op_index: int | None = None

    def about(self, subject: str, op_index: int | None = None) -> "InvalidProgram":
        self.subject, self.op_index = subject, op_index
        return self

    def __str__(self) -> str:
        prefix = f"{self.subject}: " if self.subject else ""
        return f"{prefix}{self.reason} (rule {self.rule})"
