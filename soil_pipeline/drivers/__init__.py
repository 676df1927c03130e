"""Completes a site's soil temperature and moisture, from the best that it has at each step."""
