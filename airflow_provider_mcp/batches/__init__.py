"""Many calls of one tool: from rows, in bulk, or answered from earlier results."""
