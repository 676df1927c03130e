"""The base model: what is expected of a soil before any of its flux is read, learned from the world's sites."""
