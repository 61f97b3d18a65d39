"""Every test of Airflow's version, and every private part of Airflow. ``tests/compat`` pins each."""
