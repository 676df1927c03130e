"""Training, validation, ablations and promotion."""
