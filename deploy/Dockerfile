# docker build -f deploy/Dockerfile -t rtinctl .
#
# BASE needs glibc 2.35 and root certificates. For a GPU worker it is the server's own image, such as vllm/vllm-openai
# or lmsysorg/sglang. To reuse a binary, pass --build-context build=FOLDER, where FOLDER holds rtinctl.
ARG BASE=python:3.13-slim-bookworm

FROM rust:1.95-bookworm AS compile
RUN apt-get update && apt-get install -y --no-install-recommends protobuf-compiler
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked --features etcd

FROM scratch AS build
COPY --from=compile /source/target/dist/rtinctl /rtinctl

FROM ${BASE}
COPY --from=build --chmod=755 /rtinctl /usr/local/bin/rtinctl
# A volume takes its owner from the folder that it is mounted on, and only COPY makes one without running anything.
COPY --chown=65532:65532 LICENSE /home/rtin/
# PyTorch asks for the user's name, which has no entry in /etc/passwd.
ENV HOME=/home/rtin USER=rtin
USER 65532:65532
WORKDIR /home/rtin
EXPOSE 7400 7401
ENTRYPOINT ["rtinctl"]
CMD ["--help"]
