"""REST routes, pages and access."""
