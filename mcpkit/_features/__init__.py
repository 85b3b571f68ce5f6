"""The features of MCP: tools, resources, prompts, completion, discovery and subscriptions.

A feature's module has its objects and its request handlers. `methods.py` gathers the handlers, and
`Service` ties them to one server's catalogue.
"""
