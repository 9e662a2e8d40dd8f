"""Signed trust specs. Pure."""
