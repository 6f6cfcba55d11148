"""The planner service, which turns commands and outcomes into rows, tasks and events."""
