"""The MCP client itself, which runs in a sandbox. Only this folder imports the SDK, and Prime imports none of it."""
