"""What triage stores about a fault, as typed data."""
