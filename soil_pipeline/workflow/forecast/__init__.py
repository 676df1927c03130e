"""A home's forecasts, their outlook and the transfer test."""
