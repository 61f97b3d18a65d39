"""The forms in which servers send tables."""
