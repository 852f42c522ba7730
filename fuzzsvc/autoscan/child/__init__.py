"""Code that runs in a test file's own process, beside Paddle. It draws programs and judges none."""
