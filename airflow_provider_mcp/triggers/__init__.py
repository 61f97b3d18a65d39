"""Triggers only poll. The worker submits, fetches results and reports errors."""
