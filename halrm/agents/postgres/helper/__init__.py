"""The helper process, which runs as the database's user. Only it loads the driver."""
