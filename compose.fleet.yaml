# Three proxies that act as one cache, on top of compose.yaml. docs/fleet.md has the steps.
services:
  valkey:
    image: ${VALKEY_IMAGE:-valkey/valkey:8}
    command:
      - valkey-server
      - --save
      - ''
      - --maxmemory
      - 512mb
      - --maxmemory-policy
      - volatile-lru
      - --requirepass
      - ${VALKEY_PASSWORD:?set it to a long random word of letters and digits}
    networks: [fleet]
    restart: unless-stopped

  # The name `proxy` resolves to all three, and Open WebUI's calls need no sticky routing.
  proxy:
    deploy:
      replicas: 3
    environment:
      PROXY_CACHE_SHARED_URL: redis://:${VALKEY_PASSWORD}@valkey:6379/0
    # Each takes one of these ports, and volumes of its own.
    ports: !override ['127.0.0.1:8800-8802:8800']
    volumes: !override [/var/cache/ergo-mcp-proxy, /var/lib/ergo-mcp-proxy]
    networks: [default, fleet]
    depends_on: [valkey]

networks:
  fleet:
    internal: true
