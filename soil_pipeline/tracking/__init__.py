"""Runs and registered models in MLflow. No other package imports it."""

from soil_pipeline.tracking.connection import ENVIRONMENT
from soil_pipeline.tracking.records import CHAMPION, Logged, Run, Version
from soil_pipeline.tracking.tracker import Tracker

__all__ = ["CHAMPION", "ENVIRONMENT", "Logged", "Run", "Tracker", "Version"]
