"""Traces: quality control, alignment on a regular step, and the zarr store."""
