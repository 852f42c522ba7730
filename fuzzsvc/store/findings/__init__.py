"""Findings, their variants and occurrences, and what people do to them."""
