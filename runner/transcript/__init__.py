"""A transcript is the full account of a run. docs/storage.md has its format.

`writer` builds one as the run goes, `store` saves and finds it, `keys` encrypts it, and `reading` parses it.
"""
