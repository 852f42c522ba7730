"""Jobs, their shards and reports, and the campaigns that start them."""
