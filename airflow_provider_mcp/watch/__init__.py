"""Starting DAGs when something changes on a server."""
