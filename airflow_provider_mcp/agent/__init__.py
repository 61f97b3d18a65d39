"""The agent step, on top of ``apache-airflow-providers-common-ai``."""
