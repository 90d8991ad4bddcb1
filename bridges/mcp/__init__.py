"""Offers the tools of MCP servers. The SDK is imported only once a server is used."""
