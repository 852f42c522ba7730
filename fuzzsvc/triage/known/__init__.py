"""Causes that are already known: finding them in a program, and trying them again."""
