# Open WebUI in one container, and the proxy with Ergo Explorer MCP as its child in another.
# docs/operations.md has the steps, and the variables to put in .env.
name: ergo

services:
  # Only built: the proxy's image goes on top of it, since it has to read the server's log and
  # restart it.
  server:
    build: ${ERGO_MCP_SOURCE:?set it to a checkout of Ergo Explorer MCP}
    deploy:
      replicas: 0

  proxy:
    build:
      context: .
      additional_contexts:
        server: service:server
      args:
        BASE: server
    environment:
      PROXY_CONFIG: /usr/share/ergo-mcp-proxy/proxy.conf.example
      PROXY_SERVER_API_KEY: ${PROXY_API_KEY:?set it to a long random key}
      PROXY_SERVER_ALLOW_HOST: proxy
      # Answers depend on the node, and on nothing else in the environment.
      PROXY_CACHE_NAMESPACE: ${ERGO_NODE_API}
      ERGO_NODE_API: ${ERGO_NODE_API:?set it to the address of an Ergo node}
      ERGO_NODE_API_KEY: ${ERGO_NODE_API_KEY:-}
      PYTHONPATH: /app
    ports: ['127.0.0.1:8800:8800']
    volumes: ['cache:/var/cache/ergo-mcp-proxy', 'state:/var/lib/ergo-mcp-proxy']
    read_only: true
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    # Keep this at least 5 s above drain_timeout.
    stop_grace_period: 30s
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

volumes:
  cache:
  state:
  open-webui:
