"""Airflow's running task: its try, its ledger of writes, its record, masking and metrics."""
