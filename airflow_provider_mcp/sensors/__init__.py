"""Sensors: tasks that wait for what a tool reports."""
