"""The life of a run, shared by every way of starting one."""
