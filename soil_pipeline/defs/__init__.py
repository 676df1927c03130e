"""Dagster only. Each asset resolves its inputs, calls one workflow function and reports metadata."""
