"""Only the rows that are new since the last run."""
