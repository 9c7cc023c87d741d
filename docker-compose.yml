# The three secrets have no defaults. docs/deployment.md shows how to make them.
name: stepsweep

x-node: &node
  build: .
  restart: unless-stopped
  init: true
  # Ray's object store lives in shared memory.
  shm_size: 4gb
  environment: &ray
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to the output of openssl rand -hex 32}

x-worker: &worker
  <<: *node
  volumes: [models:/data]
  depends_on:
    ray-head: {condition: service_healthy}
  healthcheck: &reaches-head
    test: [CMD, python, -c, "import socket; socket.create_connection(('ray-head', 6379), 3)"]
    interval: 5s
    start_period: 30s

services:
  service:
    <<: *node
    command: [stepsweep, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *ray
      STEPSWEEP_TOKEN: ${STEPSWEEP_TOKEN:?set it to the output of openssl rand -hex 32}
      STEPSWEEP_DATABASE_URL: postgresql://stepsweep:${POSTGRES_PASSWORD:?set it to the output of openssl rand -hex 32}@postgres:5432/stepsweep
      STEPSWEEP_RAY_ADDRESS: ray-head:6379
      STEPSWEEP_WEBHOOKS: ${STEPSWEEP_WEBHOOKS:-}
      STEPSWEEP_WEBHOOK_SECRET: ${STEPSWEEP_WEBHOOK_SECRET:-}
    ports: ["${STEPSWEEP_LISTEN:-127.0.0.1:8000}:8000"]
    networks: [default, database]
    volumes: [home:/data]
    # Time for workers to checkpoint.
    stop_grace_period: 40s
    depends_on:
      postgres: {condition: service_healthy}
      ray-head: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz', timeout=3)"]
      interval: 5s
      start_period: 30s

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: stepsweep
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to the output of openssl rand -hex 32}
    # Workers run users' code, and are not on this network.
    networks: [database]
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, stepsweep]
      interval: 5s

  ray-head:
    <<: *node
    command: [stepsweep, node, --head, --host, ray-head, --port, "6379", --cpus, "0"]
    healthcheck: *reaches-head

  worker:
    <<: *worker
    command: [stepsweep, node, --address, "ray-head:6379", --cpus, "${WORKER_CPUS:-2}", --gpus, "0"]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [stepsweep, node, --address, "ray-head:6379"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

networks:
  database: {internal: true}

volumes:
  home:
  models:
  postgres:
