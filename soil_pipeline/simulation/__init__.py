"""The simulated twin: weather, land surface, microbes and sensor noise. NumPy only."""
