"""Tool definitions, and the coercion and checking of values against their schemas. No I/O, no Airflow."""
