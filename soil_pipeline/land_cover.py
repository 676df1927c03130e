"""The kinds of land that the base model tells apart, and the usual words for them."""

import re

# The first that matches counts, so that a "forested wetland" is a wetland and a "tree crop" is cropland.
_WORDS = {
    "wetland": r"wet ?land|marsh|swamp|\bbog|\bfens?\b|\bmire|peatland|mangrove|^wet$",
    "cropland": r"crop|agri|arable|cultivat|farm|till|fallow|orchard|vineyard|padd(y|ies)|vegetable|maize|corn|wheat"
    r"|barley|\brice|\boats?\b|\brye\b|soy|potato|beet|cotton|cane|sorghum|canola|rapeseed|alfalfa|lucerne|^c(ro|vm)$",
    "shrubland": r"shrub|scrub|savann?a|heath|moor|chaparral|maquis|sagebrush|^([oc]sh|sav|wsa)$",
    "grassland": r"grass|pasture|meadow|prairie|steppe|range|lawn|turf|\bhay|\bley\b|^gra$",
    "forest": r"forest|wood|tree|plantation|conifer|deciduous|evergreen|pine\b|spruce|\bfir\b|beech|\boak|birch|larch"
    r"|poplar|eucalypt|taiga|^([ed][nb]f|mf)$",
    "barren": r"desert|barren|bare|tundra|dune|^bsv$",
}
COVERS = tuple(_WORDS)


def cover_of(words: object) -> float:
    """The position in COVERS; NaN for a blank, or for words that name none of them."""
    text = words.strip().casefold() if isinstance(words, str) else ""
    return next((float(at) for at, pattern in enumerate(_WORDS.values()) if re.search(pattern, text)), float("nan"))
