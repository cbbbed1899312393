# Three daemons on three NATS nodes. It needs .env and config/agents/: see docs/deployment.md.
name: ratchetd-cluster

x-nats: &nats
  image: nats:2.15-alpine
  command: [--config, /etc/nats/nats.conf]
  networks: [store]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    interval: 5s
    start_period: 1m

# The server parses these values as it does its file, so a password needs its own quotes.
x-nats-environment: &nats-environment
  NATS_PASSWORD: '"${NATS_PASSWORD:?set NATS_PASSWORD in .env}"'
  NATS_ROUTES: >-
    ["nats://route:${NATS_PASSWORD}@nats1:6222",
    "nats://route:${NATS_PASSWORD}@nats2:6222",
    "nats://route:${NATS_PASSWORD}@nats3:6222"]

x-ratchetd: &ratchetd
  build:
    context: ../../..
    dockerfile: deploy/Dockerfile
  env_file: .env
  environment:
    NATS_URL: nats://ratchetd:${NATS_PASSWORD}@nats1:4222,nats://nats2:4222,nats://nats3:4222
  networks: [default, store]
  depends_on:
    nats1: { condition: service_healthy }
    nats2: { condition: service_healthy }
    nats3: { condition: service_healthy }
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 60s # longer than worker.drain

services:
  nats1:
    <<: *nats
    environment: { <<: *nats-environment, NATS_NAME: nats1 }
    volumes: ["./nats.conf:/etc/nats/nats.conf:ro", "nats1:/data"]
  nats2:
    <<: *nats
    environment: { <<: *nats-environment, NATS_NAME: nats2 }
    volumes: ["./nats.conf:/etc/nats/nats.conf:ro", "nats2:/data"]
  nats3:
    <<: *nats
    environment: { <<: *nats-environment, NATS_NAME: nats3 }
    volumes: ["./nats.conf:/etc/nats/nats.conf:ro", "nats3:/data"]

  ratchetd1:
    <<: *ratchetd
    hostname: ratchetd1
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    volumes: ["./config:/etc/ratchetd:ro", "ratchetd1:/var/lib/ratchetd"]
  ratchetd2:
    <<: *ratchetd
    hostname: ratchetd2
    ports: ["127.0.0.1:8180:8080", "127.0.0.1:8181:8081"]
    volumes: ["./config:/etc/ratchetd:ro", "ratchetd2:/var/lib/ratchetd"]
  ratchetd3:
    <<: *ratchetd
    hostname: ratchetd3
    ports: ["127.0.0.1:8280:8080", "127.0.0.1:8281:8081"]
    volumes: ["./config:/etc/ratchetd:ro", "ratchetd3:/var/lib/ratchetd"]

networks:
  store:
    internal: true

volumes:
  nats1:
  nats2:
  nats3:
  ratchetd1:
  ratchetd2:
  ratchetd3:
