"""The land surface and its fit to a site, for forecasts and the simulator."""
