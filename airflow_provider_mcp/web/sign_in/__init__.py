"""OAuth for the endpoint, on Airflow's own login. docs/security.md says what it trusts."""
