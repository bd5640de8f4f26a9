# The image for job.yaml. From the repository's root: docker build -f cluster/Dockerfile -t tinkerbox .
FROM rust:1.95-bookworm AS build
COPY . /source
RUN cargo install --locked --path /source/crates/tinkerbox --root /opt/tinkerbox

FROM debian:bookworm-slim
# Solvers can use whatever is installed here.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates file gcc gdb libc6-dev python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 player
COPY --from=build /opt/tinkerbox/bin/tinkerbox /usr/local/bin/
USER 1000
RUN mkdir /home/player/work
WORKDIR /home/player/work
RUN tinkerbox setup
ENTRYPOINT ["tinkerbox"]
