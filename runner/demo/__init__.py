"""A short tour of the product in a scratch repository."""
