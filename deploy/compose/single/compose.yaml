# One daemon with its private store. It needs .env and config/agents/: see docs/deployment.md.
name: ratchetd

services:
  ratchetd:
    image: ratchetd
    pull_policy: build
    build:
      context: ../../..
      dockerfile: deploy/Dockerfile
    # A daemon is known by its host name. Under a new one, a crashed daemon would be reported as silent for a day.
    hostname: ratchetd
    env_file: .env
    ports:
      - 127.0.0.1:8080:8080 # webhooks, for the reverse proxy
      - 127.0.0.1:8081:8081 # dashboard, API and metrics
    volumes:
      - ./config:/etc/ratchetd:ro
      - data:/var/lib/ratchetd
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 60s # longer than worker.drain

volumes:
  data:
