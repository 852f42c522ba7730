"""What decides whether a run went wrong."""
