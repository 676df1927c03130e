telemetry:
  enabled: false

# No dialog on the first visit.
nux:
  enabled: false

# Every asset that trains is in one pool, so two runs never share the cores or the card.
concurrency:
  pools:
    default_limit: 1
    granularity: run

# A queued run starts within a second.
run_queue:
  dequeue_interval_seconds: 1

# A run that is killed while it starts gives up its place in the pool.
run_monitoring:
  enabled: true
  poll_interval_seconds: 30

# The notes that the commands print appear in each run's log.
python_logs:
  managed_python_loggers: [soil_pipeline]
  python_log_level: INFO

# The password comes from PGPASSWORD.
storage:
  postgres:
    postgres_url: postgresql+psycopg2://soil@postgres:5432/dagster
