"""Programs to and from the forms of Paddle 3: saved models and Python source."""
