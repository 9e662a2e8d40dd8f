"""`routine mcp`: the fleet, for a person's MCP client."""
