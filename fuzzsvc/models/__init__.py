"""Users' saved models: reading them as data, and diagnosing them."""
