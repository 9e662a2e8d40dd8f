"""Routine files and the fleet's config."""
