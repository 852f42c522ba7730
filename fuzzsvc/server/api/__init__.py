"""The REST API. The pages read through these same functions, and write only through them."""
