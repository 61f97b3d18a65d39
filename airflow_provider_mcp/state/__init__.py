"""The one store. No other code knows where state lives; ``store.py`` opens with what it guarantees."""
