"""Runs a routine on its eval cases, with no outside effect, and compares two versions of it.

`service` is the entry point. `trial` makes one run of one case, and `grading` says why it failed.
"""
