"""Software configs, and the deployments that carry them to a server's agent."""
