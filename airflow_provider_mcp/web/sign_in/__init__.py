"""OAuth for the endpoint, on Airflow's own login. docs/signing-in.md says what it trusts."""
