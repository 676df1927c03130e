"""What the champion says of a home's record."""
