"""What a task tells the pages, and its metrics."""
