"""Edits of a program, shared by mutation, reduction and trigger tests."""
