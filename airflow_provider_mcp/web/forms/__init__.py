"""What Airflow's own forms submit about our connections, DAGs and questions, checked before Airflow acts."""
