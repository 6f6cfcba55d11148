"""What every service needs: settings, signed URLs, logs, metrics, traces and shutdown."""
