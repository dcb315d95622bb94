"""`postgres` resources.

halrm starts and stops the server and PostgreSQL's tools. Whatever touches the server's files or speaks SQL is done by
a helper process that runs as the database's user, so that user can never trick root into writing a file.
"""
