"""Work on templates, which runs in other processes."""
