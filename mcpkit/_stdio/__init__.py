"""The stdio transport: one JSON-RPC message per line, on the process's standard streams."""
