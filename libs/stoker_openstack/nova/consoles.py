"""A server's remote consoles."""

from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.stages import StageContext
from stoker_resources.contract import ActionFailed

_PROTOCOLS = {"novnc": "vnc", "spice-html5": "spice", "serial": "serial", "webmks": "mks"}


async def console_urls(context: StageContext) -> JsonMap:
    """Return a URL for each type of console, or None for one that the cloud does not offer.

    Each call creates new tokens that grant access to the server.
    """
    urls: JsonMap = dict.fromkeys(_PROTOCOLS)
    path = apis.SERVER.object_path(context.physical_id, "remote-consoles")
    for name, protocol in _PROTOCOLS.items():
        request = {"remote_console": {"protocol": protocol, "type": name}}
        try:
            response = await context.cloud.request(apis.SERVER, "POST", path, request)
        except ActionFailed:
            continue
        urls[name] = response["remote_console"]["url"]
    return urls
