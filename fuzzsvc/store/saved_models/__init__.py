"""Users' models: their files, their checks, and their deletion."""
