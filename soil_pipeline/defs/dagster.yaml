telemetry:
  enabled: false

# Every asset that trains is in one pool, so two runs never share the cores or the card.
concurrency:
  pools:
    default_limit: 1
    granularity: run
