from dataclasses import dataclass

from soil_pipeline.config.section import Section, setting


@dataclass(frozen=True)
class ClusterSettings(Section):
    """Training on a Dask cluster."""

    scheduler: str | None = setting(
        None,
        'The scheduler\'s address, such as "tcp://127.0.0.1:8786". Unset, this machine trains.',
        pattern=r"^((tcp|tls)://)?[^/\s]+:\d+$",
    )
    connect_seconds: float = setting(5.0, "How long to wait for the scheduler to answer.", gt=0)
    worker_wait_seconds: float = setting(
        600.0, "How long to wait while the cluster has no worker, as when its jobs are queued.", ge=0
    )
