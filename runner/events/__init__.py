"""Filters and templates over event payloads. Pure."""
