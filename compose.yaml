# Open WebUI, the proxy and Ergo Explorer MCP, each in its own container.
# docs/containers.md has the steps, and the variables to put in .env.
name: ergo

services:
  server:
    build: ${ERGO_MCP_SOURCE:?set it to a checkout of Ergo Explorer MCP}
    # The server speaks only stdio. Its image includes mcpo, which serves it over HTTP.
    entrypoint: [mcpo, --host, 0.0.0.0, --port, '8000', --, python, -m, ergo_explorer]
    init: true
    environment:
      ERGO_NODE_API: ${ERGO_NODE_API:?set it to the address of an Ergo node}
      ERGO_NODE_API_KEY: ${ERGO_NODE_API_KEY:-}
    networks: [upstream]
    restart: unless-stopped

  proxy:
    build: .
    # As a flag, the address takes the place of the file's `command`.
    command: [--url, 'http://server:8000']
    environment:
      PROXY_CONFIG: /usr/share/ergo-mcp-proxy/proxy.conf.example
      PROXY_SERVER_API_KEY: ${PROXY_API_KEY:?set it to a long random key}
      PROXY_SERVER_ALLOW_HOST: proxy
      # The server's address stays the same when its node changes, but its answers do not.
      PROXY_CACHE_NAMESPACE: ${ERGO_NODE_API}
    ports: ['127.0.0.1:8800:8800']
    networks: [default, upstream]
    volumes: ['cache:/var/cache/ergo-mcp-proxy']
    read_only: true
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    # Keep this at least 5 s above drain_timeout.
    stop_grace_period: 30s
    depends_on: [server]
    restart: unless-stopped

  open-webui:
    image: ${OPEN_WEBUI_IMAGE:-openwebui/open-webui:latest}
    environment:
      TOOL_SERVER_CONNECTIONS: >-
        [{"type": "openapi", "url": "http://proxy:8800/open-webui", "path": "openapi.json",
        "auth_type": "bearer", "key": "${PROXY_API_KEY}", "config": {"enable": true},
        "info": {"id": "ergo", "name": "Ergo Explorer"}}]
    ports: ['127.0.0.1:3000:8080']
    volumes: ['open-webui:/app/backend/data']
    depends_on:
      proxy:
        condition: service_healthy
    restart: unless-stopped

# The server has no key of its own, so only the proxy shares a network with it.
networks:
  upstream:

volumes:
  cache:
  open-webui:
