"""The tools that an agent can be granted."""
