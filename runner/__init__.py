"""Run scheduled AI routines from a Git repository, with results that can be checked."""
