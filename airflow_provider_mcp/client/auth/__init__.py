"""Where the Authorization header comes from."""
