"""The fleet as static HTML."""
