"""The source of a catalog's stubs. No Airflow, and no I/O."""
