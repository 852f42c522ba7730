"""Judges a whole model, finds the few ops that go wrong in it, and hands those to triage."""
