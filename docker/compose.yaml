# Dagster, MLflow, Postgres and Dask around one home. docs/deployment.md says how to start them.

x-service: &service
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      USER_ID: ${USER_ID:-1000}
      TORCH_CPU_INDEX: ${TORCH_CPU_INDEX:-}
  init: true
  restart: unless-stopped

x-health: &health
  interval: 15s
  timeout: 15s
  retries: 4
  start_period: 60s

x-password: &password ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in docker/.env}

x-dagster: &dagster
  DAGSTER_HOME: /opt/dagster
  DAGSTER_DISABLE_TELEMETRY: "1"
  PGPASSWORD: *password

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: soil
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      test: pg_isready --host 127.0.0.1 --port 5432 --username soil

  mlflow:
    <<: *service
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 1 --allowed-hosts mlflow:5000,localhost:*,127.0.0.1:*
      --backend-store-uri postgresql+psycopg2://soil@postgres:5432/mlflow --artifacts-destination /artifacts
    environment:
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_MODEL_CATALOG_URI: ""
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      PGPASSWORD: *password
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["artifacts:/artifacts"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: python -c "import urllib.request as web; web.urlopen('http://127.0.0.1:5000/health')"

  # Whoever reaches the scheduler can run code on the workers, so none of Dask's ports is published.
  scheduler:
    <<: *service
    command: dask scheduler --interface eth0 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:8787
    healthcheck:
      <<: *health
      test: python -c "import urllib.request as web; web.urlopen('http://127.0.0.1:8787/health')"

  worker:
    <<: *service
    command: >-
      dask worker tcp://scheduler:8786 --interface eth0 --nthreads 1 --memory-limit 0
      --no-dashboard --dashboard-address 127.0.0.1:8788
    deploy:
      replicas: 2
    depends_on:
      scheduler: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: python -c "import urllib.request as web; web.urlopen('http://127.0.0.1:8788/health')"

  # The code location. Runs and sensors execute here, so it alone writes to the home.
  code:
    <<: *service
    command: dagster code-server start --host 0.0.0.0 --port 4000 --module-name soil_pipeline.definitions --attribute defs
    environment:
      <<: *dagster
      SOIL_HOME: /project
      SOIL_DAGSTER_HOME: /opt/dagster
      SOIL__CLUSTER__SCHEDULER: tcp://scheduler:8786
      SOIL__TRACKING__URI: http://mlflow:5000
      SOIL__TRACKING__BROWSER_URL: http://127.0.0.1:5000
    volumes:
      - "${SOIL_HOME:?Set SOIL_HOME in docker/.env}:/project"
      - run-logs:/opt/dagster/storage
    depends_on:
      mlflow: {condition: service_healthy}
      scheduler: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: dagster api grpc-health-check --host 127.0.0.1 --port 4000

  webserver:
    <<: *service
    command: dagster-webserver --host 0.0.0.0 --port 3000 --workspace /opt/dagster/workspace.yaml
    environment: *dagster
    ports: ["127.0.0.1:3000:3000"]
    volumes: ["run-logs:/opt/dagster/storage"]
    depends_on:
      code: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: python -c "import urllib.request as web; web.urlopen('http://127.0.0.1:3000/server_info')"

  report:
    <<: *service
    command: python -m soil_pipeline.report_server /project/reports 0.0.0.0 3100
    ports: ["127.0.0.1:3100:3100"]
    volumes: ["${SOIL_HOME:?Set SOIL_HOME in docker/.env}:/project:ro"]
    healthcheck:
      <<: *health
      test: python -c "import urllib.request as web; web.urlopen('http://127.0.0.1:3100/')"

  daemon:
    <<: *service
    command: python -m soil_pipeline.defs.daemon run --workspace /opt/dagster/workspace.yaml
    environment: *dagster
    volumes: ["run-logs:/opt/dagster/storage"]
    depends_on:
      webserver: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: dagster-daemon liveness-check

volumes:
  artifacts:
  postgres:
  run-logs:
