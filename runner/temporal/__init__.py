"""Running a fleet on Temporal."""
