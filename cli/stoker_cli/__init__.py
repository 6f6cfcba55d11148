"""The `stoker` command: the API's client, the operator's tools, and the launchers of local servers."""
