"""Whose turn it is: occurrences claimed, leased, capped and ended."""
