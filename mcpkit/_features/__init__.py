"""What MCP offers: tools, resources, prompts, completion and subscriptions.

A feature's module has both its objects and, as `METHODS`, the protocol methods that serve them.
"""
