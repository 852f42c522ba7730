"""Code that shows a fault without fuzzsvc: scripts, and tests for Paddle's repository."""
