# These servers let in anyone who can reach them, so their ports are published on 127.0.0.1 only.
# docs/deployment.md shows how to serve other machines.

x-server: &server
  restart: unless-stopped
  # Time to write changed tensors to disk.
  stop_grace_period: 5m
  # The Dockerfile has it too, but Podman leaves it out of the images that it builds.
  healthcheck:
    test: [CMD, teletensor, health]
    interval: 15s
    timeout: 10s
    start_period: 60s

x-with-torch: &with-torch
  <<: *server
  build:
    context: .
    args:
      EXTRAS: torch

services:
  # docker compose up
  teletensor:
    <<: *server
    build: .
    command: [--allow-anonymous, --data-dir=/data]
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["data:/data"]

  # docker compose --profile gpu up gpu
  gpu:
    <<: *with-torch
    profiles: [gpu]
    command: [--allow-anonymous, --data-dir=/data, "--device=cuda:0", --device=cpu]
    ports: ["127.0.0.1:50052:50051"]
    volumes: ["gpu-data:/data"]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }

  # docker compose --profile cluster up node1 node2
  # They know each other as node1 and node2, which is what a Group takes as their addresses.
  # python examples/dask_svd.py localhost:50061 localhost:50062 spreads one array over them.
  node1:
    <<: *with-torch
    profiles: [cluster]
    command: [--allow-anonymous, --data-dir=/data, --spill-dir=/tmp/spill, "--peers=node1,node2"]
    hostname: node1
    ports: ["127.0.0.1:50061:50051"]
    volumes: ["node1-data:/data"]

  node2:
    <<: *with-torch
    profiles: [cluster]
    command: [--allow-anonymous, --data-dir=/data, --spill-dir=/tmp/spill, "--peers=node1,node2"]
    hostname: node2
    ports: ["127.0.0.1:50062:50051"]
    volumes: ["node2-data:/data"]

volumes:
  data:
  gpu-data:
  node1-data:
  node2-data:
