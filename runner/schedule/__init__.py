"""When a routine fires. Pure: time is an argument."""
