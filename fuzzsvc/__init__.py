"""Finds the programs that PaddlePaddle's predictor gets wrong when oneDNN is on."""
