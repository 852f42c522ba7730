"""Adapters for the auto-scan test files of Paddle and Paddle2ONNX."""
