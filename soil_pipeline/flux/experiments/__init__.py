"""Treatments, responses and what-ifs, all from the one calibration and its draws."""
