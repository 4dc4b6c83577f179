FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/haul --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home haul
COPY --from=build /usr/local/bin/haul /usr/local/bin/haul
USER haul
WORKDIR /home/haul
ENTRYPOINT ["haul"]
