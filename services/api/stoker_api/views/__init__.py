"""Stoker's own read-only routes, for the command line and the dashboard."""

from stoker_api.views.routes import router

__all__ = ["router"]
