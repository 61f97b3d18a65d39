"""Ways to carry JSON-RPC messages. Each says, when it fails, whether the request may have arrived."""
