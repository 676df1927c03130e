"""One module for each outside service or file format. Each translates into our channels."""
