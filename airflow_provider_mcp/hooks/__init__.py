"""The client as Airflow tasks use it: connections, masking, and errors that steer retries."""
