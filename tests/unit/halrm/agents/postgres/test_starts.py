from halrm.agents.postgres.helper.starts import complaints_in

LOG = """\
[7] LOG:  database system was interrupted while in recovery at log time 2030-01-01 00:00:00 UTC
[7] HINT:  If this has occurred more than once some data might be corrupted.
[7] WARNING:  specified neither primary_conninfo nor restore_command
[7] HINT:  The database server will regularly poll the pg_wal subdirectory.
[8] postgres@postgres FATAL:  the database system is not yet accepting connections
[8] postgres@postgres DETAIL:  Consistent recovery state has not been yet reached.
[7] FATAL:  recovery aborted because of insufficient parameter settings
[7] DETAIL:  max_connections = 20 is a lower setting than on the primary server, where its value was 100.
[6] LOG:  aborting startup due to startup process failure
"""


def test_hints_under_harmless_lines_do_not_hide_the_cause():
    assert complaints_in(LOG) == [
        "recovery aborted because of insufficient parameter settings",
        "max_connections = 20 is a lower setting than on the primary server, where its value was 100.",
    ]
