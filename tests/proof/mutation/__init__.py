"""Shows that the checks can fail, by breaking each mechanism in a copy of the source."""
