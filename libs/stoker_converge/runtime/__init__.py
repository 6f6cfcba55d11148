"""What a running traversal uses: its shared state, task dispatch, hooks and nested stacks' status."""
