"""Figures and the HTML report. These modules take tables and know nothing of homes."""
