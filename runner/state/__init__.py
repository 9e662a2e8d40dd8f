"""Coordination state, kept on the remote's refs."""
