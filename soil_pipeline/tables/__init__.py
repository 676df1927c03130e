"""Reads tables as people save them: CSV, TSV, xlsx and Parquet."""

from soil_pipeline.tables.clocks import times
from soil_pipeline.tables.headers import read_table
from soil_pipeline.tables.numerals import numbers

__all__ = ["numbers", "read_table", "times"]
