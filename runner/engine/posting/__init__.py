"""What readers are told, and making sure that they are told once."""
