"""What the targets for pass patterns are written with."""
