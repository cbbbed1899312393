# From the repository's top folder: docker build --file deploy/Dockerfile --tag ratchetd .

FROM rust:1.95 AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:13-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git nats-server tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 ratchetd \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/ratchetd --shell /usr/sbin/nologin ratchetd \
    && install --directory --owner ratchetd --group ratchetd --mode 0700 /var/lib/ratchetd \
    && install --directory /etc/ratchetd
COPY --from=build /src/target/release/ratchetd /usr/local/bin/ratchetd

# A number, so that Kubernetes can see that it is not root.
USER 10001:10001
ENV RATCHETD_CONFIG=/etc/ratchetd/ratchetd.toml
WORKDIR /var/lib/ratchetd
VOLUME /var/lib/ratchetd
EXPOSE 8080 8081
HEALTHCHECK --start-period=1m CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8080/readyz"]
# tini reaps orphans, and passes signals to the daemon alone.
ENTRYPOINT ["tini", "--", "ratchetd"]
CMD ["serve"]
