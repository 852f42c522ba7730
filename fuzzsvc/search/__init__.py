"""Targets, coverage and the fuzz loop."""
