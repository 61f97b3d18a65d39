"""The pages in Airflow's UI. They read the database, and never reach an outside server."""
