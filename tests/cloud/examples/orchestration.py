"""How the remote stack is tested."""

TESTED_OTHERWISE = {
    "Stoker::OpenStack::RemoteStack": "Its own tests, with real Keystone and Barbican, and a Stoker as the "
    "remote server."
}
