"""SoilFormer, which fills any soil property from any others."""
