"""Runs and registered models in MLflow. No other package imports it."""

from soil_pipeline.tracking.connection import ENVIRONMENT
from soil_pipeline.tracking.records import CHAMPION, Logged, Run, Signature, Version
from soil_pipeline.tracking.registry import Registry
from soil_pipeline.tracking.runs import OpenRun, Runs

__all__ = ["CHAMPION", "ENVIRONMENT", "Logged", "OpenRun", "Run", "Signature", "Tracker", "Version"]


class Tracker(Runs, Registry):
    """A home's runs and model versions, for work done in the given Dagster run."""
