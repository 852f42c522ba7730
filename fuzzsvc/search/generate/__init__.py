"""Where programs come from: targets, histories and mutation."""
