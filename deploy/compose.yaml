# A coordinator on etcd, two CPU workers, and Arize Phoenix for traces at http://localhost:6006.
#
#   docker compose -f deploy/compose.yaml up -d --build
#   docker compose -f deploy/compose.yaml cp coordinator:/home/rtin/keys keys
#   rtinctl login https://localhost:7400 --ca keys/ca.crt --token-file keys/submitter.token
#   rtinctl submit examples/quickstart.toml --wait
name: rtin

x-rtinctl: &rtinctl
  image: rtinctl
  pull_policy: never
  restart: unless-stopped
  depends_on:
    credentials: {condition: service_completed_successfully}

services:
  credentials:
    image: rtinctl
    pull_policy: never
    build: {context: .., dockerfile: deploy/Dockerfile}
    entrypoint: [sh, -c, "rtinctl credentials keys --host coordinator && cp keys/ca.crt keys/worker.token /workers"]
    volumes: [coordinator:/home/rtin, workers:/workers]
    depends_on:
      volumes: {condition: service_completed_successfully}

  # Gives the workers' volume its owner.
  volumes:
    image: rtinctl
    pull_policy: never
    entrypoint: ["true"]
    volumes: [workers:/home/rtin]

  etcd:
    image: registry.k8s.io/etcd:3.5.21-0
    restart: unless-stopped
    command: [etcd, --data-dir=/etcd, "--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://etcd:2379"]
    volumes: [etcd:/etcd]
    networks: [etcd]

  coordinator:
    <<: *rtinctl
    command: [coordinator, "--listen=0.0.0.0:7400", --data=data, "--etcd=http://etcd:2379", --objects=ledger]
    environment:
      RTIN_KEY: keys/signer.key
      RTIN_TOKENS: keys
      RTIN_TLS_CERT: keys/tls.crt
      RTIN_TLS_KEY: keys/tls.key
      OTEL_EXPORTER_OTLP_ENDPOINT: http://phoenix:6006
    ports: ["127.0.0.1:7400:7400"]
    volumes: [coordinator:/home/rtin]
    networks: [default, etcd]

  worker:
    <<: *rtinctl
    command: [worker, "--coordinator=https://coordinator:7400", --data=/tmp/worker, --config=/worker.toml]
    environment:
      RTIN_CA: ca.crt
      RTIN_TOKEN_FILE: worker.token
      OTEL_EXPORTER_OTLP_ENDPOINT: http://phoenix:6006
    volumes: [workers:/home/rtin, ../examples/quickstart.toml:/worker.toml:ro]
    stop_grace_period: 40s
    scale: 2

  phoenix:
    image: arizephoenix/phoenix
    restart: unless-stopped
    ports: ["127.0.0.1:6006:6006"]

networks:
  etcd: {internal: true}

volumes:
  coordinator:
  workers:
  etcd:
