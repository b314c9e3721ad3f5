# One image for machines with and without a GPU. From the repository's root:
#
#   docker build --file docker/Dockerfile --tag hearth .

# Both are Debian or its kin, and the base's C library is no older than the builder's.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

# NVIDIA's wheel is the smallest way to get NVRTC. Version 13 needs driver 580 or later.
FROM ${BASE_IMAGE} AS nvrtc
ARG NVRTC_PACKAGE=nvidia-cuda-nvrtc==13.0.*
RUN apt-get update -qq \
    && apt-get install -qq -y --no-install-recommends ca-certificates python3-pip >/dev/null \
    && pip install --quiet --no-cache-dir --target /wheel "${NVRTC_PACKAGE}" \
    && mkdir /nvrtc \
    && find /wheel \( -name 'libnvrtc*.so.*' ! -name '*.alt.*' -o -iname 'license*' \) -type f \
        -exec cp {} /nvrtc \;

FROM ${RUST_IMAGE} AS build
WORKDIR /source
COPY . .
# Dependencies are cached between builds. Cargo goes by file times, which COPY may leave in the past.
RUN --mount=type=cache,id=hearth-cargo,target=/cache \
    find . -type f -exec touch {} + \
    && CARGO_HOME=/cache/home cargo build --release --locked --target-dir /cache/target \
        --package hearth-server --package hearth-cli --bins \
    && install -D --target-directory /programs /cache/target/release/hearthd /cache/target/release/hearth

FROM ${BASE_IMAGE}
# The certificates are for S3.
RUN apt-get update -qq \
    && apt-get install -qq -y --no-install-recommends ca-certificates >/dev/null \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin hearth \
    && install -d --owner hearth --group hearth /var/lib/hearth
COPY --from=nvrtc /nvrtc /usr/local/lib/nvrtc
COPY --from=build /programs /usr/local/bin
COPY LICENSE /usr/share/doc/hearth/
ENV HEARTHD_KERNEL_CACHE=/usr/local/share/hearth/kernels
# Other GPU generations compile their kernels at every start.
ARG ARCHITECTURES="sm_80 sm_86 sm_89 sm_90 sm_100 sm_120"
RUN echo /usr/local/lib/nvrtc >/etc/ld.so.conf.d/nvrtc.conf && ldconfig \
    && for architecture in ${ARCHITECTURES}; do \
        HEARTHD_LOG=warn hearthd compile-kernels --arch "${architecture}" || exit; \
    done

# It refuses to start on this address until it is given tokens, or told to do without.
ENV HEARTHD_LISTEN=0.0.0.0:50051 \
    HEARTHD_METRICS_LISTEN=0.0.0.0:9464 \
    HEARTHD_LOG_FORMAT=json \
    HEARTHD_STORE=/var/lib/hearth \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver here, and does not run ldconfig.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
VOLUME /var/lib/hearth
USER 10001:10001
EXPOSE 50051 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["hearthd", "health"]
ENTRYPOINT ["hearthd"]
