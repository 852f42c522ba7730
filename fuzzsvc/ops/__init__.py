"""Op declarations, validity filters and the program builder."""
