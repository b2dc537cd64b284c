# Alerts for the troubles that the status page shows. docs/operations.md explains them.
groups:
  - name: ergo-mcp-proxy
    rules:
      - alert: ErgoMcpProxyDown
        expr: up{job="ergo-mcp-proxy"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'The proxy at {{ $labels.instance }} cannot be scraped.'

      - alert: ErgoMcpProxyUpstreamDown
        expr: ergo_mcp_proxy_upstream_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'The upstream of {{ $labels.instance }} is not usable.'

      - alert: ErgoMcpProxySignInNeeded
        expr: ergo_mcp_proxy_upstream_needs_sign_in == 1
        labels: { severity: critical }
        annotations:
          summary: 'The upstream of {{ $labels.instance }} needs a sign-in; /status has the command.'

      - alert: ErgoMcpProxyChildFrozen
        expr: ergo_mcp_proxy_upstream_frozen == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'A child of {{ $labels.instance }} answers neither calls nor a ping.'

      - alert: ErgoMcpProxyUpstreamUnhealthy
        expr: ergo_mcp_proxy_upstream_healthy == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'The health check of {{ $labels.instance }} is failing.'

      - alert: ErgoMcpProxyUpstreamRestarted
        expr: increase(ergo_mcp_proxy_upstream_restarts_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: 'The upstream of {{ $labels.instance }} was restarted; /status has the reason.'

      # The gauge keeps its value until the next call, so a tool that nobody calls is left out.
      - alert: ErgoMcpProxyToolFailing
        expr: >-
          ergo_mcp_proxy_endpoint_failing{endpoint!=""} == 1
          and increase(ergo_mcp_proxy_upstream_calls_total[15m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The tool {{ $labels.endpoint }} is failing at {{ $labels.instance }}.'

      - alert: ErgoMcpProxyWatchFailing
        expr: ergo_mcp_proxy_watch_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'The watch {{ $labels.watch }} is failing at {{ $labels.instance }}.'

      - alert: ErgoMcpProxyReloadRefused
        expr: ergo_mcp_proxy_config_last_reload_successful == 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} refused a reload, and runs with its earlier configuration.'

      - alert: ErgoMcpProxyRestartNeeded
        expr: ergo_mcp_proxy_config_needs_restart == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Changed settings of {{ $labels.instance }} need a restart; /status names them.'

      - alert: ErgoMcpProxyUnknownTools
        expr: increase(ergo_mcp_proxy_unknown_tool_calls_total[15m]) > 0
        labels: { severity: info }
        annotations:
          summary: 'Clients of {{ $labels.instance }} call unknown tools; /status has the names.'

      - alert: ErgoMcpProxyCacheUnusable
        expr: ergo_mcp_proxy_cache_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} cannot use its cache directory.'

      - alert: ErgoMcpProxyCacheWritesFailing
        expr: increase(ergo_mcp_proxy_cache_write_failures_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: 'Writes to the cache of {{ $labels.instance }} fail.'

      - alert: ErgoMcpProxyAlone
        expr: ergo_mcp_proxy_shared_up == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} cannot use the shared store, and misses the writes of its fleet.'

      - alert: ErgoMcpProxySharedStoreFull
        expr: ergo_mcp_proxy_shared_full == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The shared store takes no more answers from {{ $labels.instance }}.'
