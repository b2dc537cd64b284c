"""FastMCP's proxy with its caching middleware: fastmcp_cache.py PORT COMMAND..."""

import sys

from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy
from fastmcp.server.middleware.caching import ResponseCachingMiddleware


def serve(port: int, command: list[str]) -> None:
    proxy = create_proxy(StdioTransport(command[0], command[1:]))
    proxy.add_middleware(ResponseCachingMiddleware(call_tool_settings={"included_tools": ["stored"]}))
    proxy.run(
        transport="http",
        host="127.0.0.1",
        port=port,
        json_response=True,
        show_banner=False,
        log_level="error",
    )


serve(int(sys.argv[1]), sys.argv[2:])
