-- Dagster and MLflow each keep a table named alembic_version, so they cannot share a database.
CREATE DATABASE dagster;
CREATE DATABASE mlflow;
