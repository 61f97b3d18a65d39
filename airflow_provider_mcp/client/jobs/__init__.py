"""Calls that go on at the server after their request has been answered."""
