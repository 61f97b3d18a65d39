"""``make bench``: ratios between contestants that take turns in one run."""
