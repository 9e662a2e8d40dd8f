"""This package tries each part of a machine's real set-up, for `routine doctor`. It changes nothing."""
