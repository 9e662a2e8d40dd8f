"""The record of every run, kept in Git."""
