"""The sandbox that runs programs in Paddle."""
