"""Code that all services share: settings, signed URLs, logs, metrics, traces and shutdown."""
