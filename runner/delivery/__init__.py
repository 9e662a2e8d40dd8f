"""Posts to the places where people read."""
