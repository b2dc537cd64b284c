# docs/operations.md describes this image. BASE may be any image of Debian 12 or later.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
# This file comes first and alone, so that a change to the code does not install the tools again.
COPY scripts/common.sh scripts/
RUN bash -ec 'source scripts/common.sh; need "${build_needs[@]}" dpkg-dev=dpkg-shlibdeps file=file'
COPY . .
ARG CMAKE_OPTIONS=
RUN cmake -G Ninja -B build ${CMAKE_OPTIONS} && cmake --build build --target package

FROM ${BASE}
# The package names the libraries that it needs. curl is for the health check.
COPY --from=build /src/build/ergo-mcp-proxy_*.deb /tmp/ergo-mcp-proxy.deb
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        /tmp/ergo-mcp-proxy.deb ca-certificates curl tini \
    && apt-get clean \
    && rm -rf /tmp/ergo-mcp-proxy.deb /var/lib/apt/lists/* \
    && useradd --uid 8800 --user-group --no-create-home --home-dir /var/lib/ergo-mcp-proxy \
        --shell /usr/sbin/nologin ergo-mcp-proxy \
    && install -d -o 8800 -g 8800 -m 700 /var/cache/ergo-mcp-proxy /var/lib/ergo-mcp-proxy
COPY packaging/container/entrypoint /usr/local/bin/ergo-mcp-proxy-entrypoint

# Numbers, since Kubernetes cannot tell from a name that the user is not root.
USER 8800:8800
WORKDIR /var/lib/ergo-mcp-proxy
# On this address the proxy starts only with a key, or with PROXY_SERVER_ANONYMOUS=on.
ENV CACHE_DIRECTORY=/var/cache/ergo-mcp-proxy PROXY_SERVER_LISTEN=0.0.0.0:8800
VOLUME /var/cache/ergo-mcp-proxy
EXPOSE 8800

# Not /readyz: while the upstream is down, the proxy still serves what it has stored.
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s \
    CMD curl -fsS --globoff --noproxy '*' "http://${PROXY_SERVER_LISTEN}/healthz"

# tini passes signals on, and reaps the processes that a child leaves behind.
ENTRYPOINT ["tini", "--", "ergo-mcp-proxy-entrypoint"]
