# Laid over compose.yaml, this trains on one NVIDIA GPU.
services:
  worker:
    build:
      args:
        DEVICE: cuda
    command: >-
      dask worker tcp://scheduler:8786 --interface eth0 --nthreads 1 --memory-limit 0
      --no-dashboard --dashboard-address 127.0.0.1:8788 --resources GPU=1
    deploy:
      replicas: 1
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
