"""What the search has reached, and the programs that reached it."""
