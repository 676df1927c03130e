"""Reads the tables that loggers, chambers and people write. `formats` describes each instrument's."""
