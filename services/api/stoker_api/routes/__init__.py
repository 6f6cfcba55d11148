"""The routes. Each one reads its request, calls a function of `services`, and builds the response."""
