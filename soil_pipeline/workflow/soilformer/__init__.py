"""SoilFormer, in a home and on its own."""
