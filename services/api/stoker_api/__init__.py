"""The API service: Heat's v1 HTTP API, Stoker's own routes, and the dashboard."""
