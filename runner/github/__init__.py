"""Running a fleet on GitHub Actions."""
