"""The `stoker.endpoints` entry point: finds the orchestration service of a cloud for the `stoker` command."""

from typing import Any

from stoker_openstack import auth
from stoker_openstack.connection import endpoint
from stoker_openstack.service import Service

_ORCHESTRATION = Service("orchestration", "v1")
_TIMEOUT_SECONDS = 15


class CatalogEndpoint:
    """The orchestration endpoint of a `clouds.yaml` entry, or with no name of the `OS_*` variables.

    Constructing it signs in. That and `token` raise `OSError` with the cause, and constructing it raises
    `LookupError` if the catalog has no such service.
    """

    def __init__(self, cloud: str | None) -> None:
        try:
            region = auth.load_region(cloud, timeout_seconds=_TIMEOUT_SECONDS)
        except auth.CloudNotConfigured as error:
            raise OSError(error.cause) from None
        from keystoneauth1.exceptions import ClientException, EndpointNotFound

        try:
            self._session: Any = region.get_session()
            self.url = endpoint(region, _ORCHESTRATION)
        except EndpointNotFound:
            raise LookupError("its catalog has no orchestration service") from None
        except ClientException as error:
            raise OSError(str(error)) from None
        self.verify: bool | str = True if self._session.verify is None else self._session.verify
        self.cert: str | tuple[str, str] | None = self._session.cert

    def token(self) -> str:
        """Return a valid token. It is renewed shortly before it expires."""
        from keystoneauth1.exceptions import ClientException

        try:
            return str(self._session.get_token())
        except ClientException as error:
            raise OSError(str(error)) from None
