"""Subseasonal forecasts: from a global grid to hourly channels at the sites, and on to flux."""
