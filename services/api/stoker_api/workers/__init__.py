"""The worker processes, and the jobs that parse, validate and show templates in them."""
