"""One leased occurrence, from preflight to its verdict."""
