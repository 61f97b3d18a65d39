"""A catalog's stubs: their source, and their files. No Airflow."""
