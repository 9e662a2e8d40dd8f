"""What people and agents do to a fleet. The commands, the Routines tool and `routine mcp` all call this."""
