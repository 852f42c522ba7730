"""Triage of slowdowns and memory growth, whose programs must stay large."""
