"""Tools of MCP servers. Only `client` and `sign_in` import the SDK, and only once a server is used."""
