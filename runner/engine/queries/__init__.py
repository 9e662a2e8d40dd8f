"""Questions about the fleet and its history. Each takes an `Archive`, and answers with plain records."""
