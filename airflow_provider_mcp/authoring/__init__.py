"""What DAG authors write against a catalog. Nothing here reads a connection or opens a socket."""
