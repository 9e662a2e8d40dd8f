"""The long-running server: timers and events."""
