"""What every command shares: the table of commands, parsing, printing and failing."""
