"""The model session and what it may touch."""
