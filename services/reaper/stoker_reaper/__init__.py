"""The reaper service, which recovers work after an executor dies or a message is lost."""
