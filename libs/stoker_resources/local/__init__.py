"""Types that act on the executor's own host: files, directories, processes and commands."""
