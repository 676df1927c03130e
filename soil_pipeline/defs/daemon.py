"""`dagster-daemon`, but quick to move a backfill on.

Dagster looks at backfills every 30 seconds and has no setting for that, so "Materialize all" would idle for minutes.
"""

from dagster._daemon import cli, controller

if __name__ == "__main__":
    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 2
    cli.main()
