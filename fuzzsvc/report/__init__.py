"""Wording, scripts, tests and issue text. English starts here."""
