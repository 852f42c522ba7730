"""Why a model is refused."""


class InvalidModel(ValueError):
    """Its text is the whole message for the user."""
