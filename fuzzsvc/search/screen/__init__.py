"""Runs many programs cheaply, and hands on those that fail."""
