"""This package turns other products' files into routines, for `routine import`."""
