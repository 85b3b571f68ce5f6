"""The basics that every layer shares: exceptions, JSON, logging, secrets and the environment."""
