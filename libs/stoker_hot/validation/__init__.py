"""Validation of a whole tree of templates, and the views of templates that Heat's API returns."""
