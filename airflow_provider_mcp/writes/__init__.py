"""The ledger, which keeps a write from being repeated."""
