"""The tables of drift detection: the scans that executors run, drift checks, policies and freezes."""
