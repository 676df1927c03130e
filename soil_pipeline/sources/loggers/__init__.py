"""Reads the tables that loggers, chambers and people write. `formats` describes each, and `reader` has the steps.

Two values are merged only when they are known to measure the same thing. Otherwise the file decides, or the user.
"""
