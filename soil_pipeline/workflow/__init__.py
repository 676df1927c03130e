"""What each asset and command does to a home. These modules know homes and MLflow, but not Dagster."""
