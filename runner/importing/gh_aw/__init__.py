"""This package converts a GitHub Agentic Workflows (gh-aw) file. `convert.py` lists the steps."""
