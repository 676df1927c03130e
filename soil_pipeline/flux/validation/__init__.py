"""Splits, scores and baselines."""
