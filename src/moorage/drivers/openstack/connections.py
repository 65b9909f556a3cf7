"""Connections to the cloud, as the caller or as Moorage itself.

openstacksdk is imported on first use, since it costs a second and 50 MB. Inside each `with`, its errors become ours.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from moorage.model.errors import ForbiddenError, InvalidError, MoorageError, UnavailableError
from moorage.model.identity import Caller

Connection = Any
"""An openstack.connection.Connection."""
_TIMEOUT_SECONDS = 30
_CATALOG_SECONDS = 60


class CloudError(MoorageError):
    """The cloud has refused a call, and would again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Cloud:
    def __init__(self, options: Mapping[str, Any]) -> None:
        """`options` are a driver's."""
        url = options.get("keystone_url")
        self.auth_url: str | None = url and url.rstrip("/").removesuffix("/v3") + "/v3"
        self.region: str | None = options.get("openstack_region")
        self.account: str | None = options.get("openstack_cloud")
        self._interface: str = options.get("openstack_interface") or "public"
        self._clouds_file: Path | None = options.get("openstack_clouds_file")
        self._ca_file: Path | None = options.get("openstack_ca_file") or options.get("keystone_ca_file")
        self._token_facts = lru_cache(32)(self._ask_about_token)
        self._versions: dict[str, Any] = {}
        self._own_logins: dict[str | None, Any] = {}

    def obstacle(self) -> str | None:
        """What the operator has yet to set up."""
        if find_spec("openstack") is None:
            return "openstacksdk is not installed; in Moorage's clone, run: pip install '.[openstack]'"
        if not self.auth_url:
            return "The drivers for OpenStack need callers from its Keystone; see the setting keystone_url"
        if not self.account:
            return "Moorage has no account of its own in the cloud; see the setting openstack_cloud"
        return None

    def authorities(self) -> str:
        """In PEM, for clusters. Empty if the system's own will do."""
        try:
            return self._ca_file.read_text() if self._ca_file else ""
        except (OSError, UnicodeDecodeError) as error:
            raise MoorageError(f"Cannot read the cloud's authorities in {self._ca_file}: {error}") from None

    @contextmanager
    def as_caller(self, caller: Caller) -> Iterator[Connection]:
        """With the caller's very token: Keystone will not swap that of a trust or an application credential."""
        self._require_setup()
        from keystoneauth1.identity.access import AccessInfoPlugin

        facts = self._token_facts(caller.token, int(time.monotonic()) // _CATALOG_SECONDS)
        with self._connection(AccessInfoPlugin(facts, auth_url=self.auth_url)) as connection:
            yield connection

    @contextmanager
    def as_service(self, trust_id: str | None = None) -> Iterator[Connection]:
        """As the account of the setting openstack_cloud; with a trust, in the place of whoever gave it."""
        self._require_setup()
        if trust_id not in self._own_logins:
            self._own_logins[trust_id] = self._own_login(trust_id)
        with self._connection(self._own_logins[trust_id]) as connection:
            yield connection

    @contextmanager
    def as_credential(self, credential_id: str, secret: str) -> Iterator[Connection]:
        """With an application credential."""
        self._require_setup()
        from keystoneauth1.identity import v3

        login = v3.ApplicationCredential(
            str(self.auth_url), application_credential_id=credential_id, application_credential_secret=secret
        )
        with self._connection(login) as connection:
            yield connection

    def forget_trust(self, trust_id: str) -> None:
        self._own_logins.pop(trust_id, None)

    def _require_setup(self) -> None:
        if obstacle := self.obstacle():
            raise InvalidError(obstacle)

    def _ask_about_token(self, token: str, _period: int) -> Any:
        """For its catalog. Each service checks the token for itself, so the answer may be a little old."""
        from keystoneauth1 import access

        headers = {"X-Auth-Token": token, "X-Subject-Token": token}
        try:
            with _translated():
                reply = self._session(None).get(f"{self.auth_url}/auth/tokens", headers=headers)
                return access.create(body=reply.json(), auth_token=token)
        except CloudError as error:
            raise ForbiddenError(f"Keystone does not accept the token; get a new one. {error}") from None

    def _own_login(self, trust_id: str | None) -> Any:
        import yaml
        from keystoneauth1 import exceptions, loading
        from openstack.config import OpenStackConfig
        from openstack.exceptions import ConfigException

        files = [str(self._clouds_file)] if self._clouds_file else None
        place = f"the cloud {self.account} of {self._clouds_file or 'clouds.yaml'}"
        try:
            entry = OpenStackConfig(config_files=files, load_envvars=False).get_one(self.account)
            if trust_id is None:
                return entry.get_auth()
            unscoped = {
                key: value
                for key, value in entry.config["auth"].items()
                if not key.startswith(("project_", "domain_", "tenant_", "system_"))
            }
            return loading.get_plugin_loader(entry.config["auth_type"]).load_from_options(**unscoped, trust_id=trust_id)
        except yaml.YAMLError:  # Its message quotes the line, which may hold a password.
            raise MoorageError(f"Cannot use {place}: the file is not YAML") from None
        except (ConfigException, exceptions.ClientException, OSError, TypeError) as error:
            raise MoorageError(f"Cannot use {place}: {error}") from None

    def _session(self, login: Any) -> Any:
        from keystoneauth1.session import Session

        verify = str(self._ca_file) if self._ca_file else True
        return Session(login, verify=verify, timeout=_TIMEOUT_SECONDS, discovery_cache=self._versions)

    @contextmanager
    def _connection(self, login: Any) -> Iterator[Connection]:
        import openstack.connection

        with _translated():
            session = self._session(login)
            try:
                yield openstack.connection.Connection(
                    session=session,
                    region_name=self.region,
                    interface=self._interface,
                    strict_proxies=True,
                    image_status_code_retries=0,  # Its own five would hold a request for 15 seconds.
                )
            finally:
                session.session.close()


def public_identity(connection: Connection) -> str:
    """Keystone's address for a cluster's nodes, which may not reach the one that we call."""
    region = connection.config.get_region_name() or None
    url = connection.session.get_endpoint(service_type="identity", interface="public", region_name=region)
    return str(url or connection.session.auth.auth_url).rstrip("/").removesuffix("/v3") + "/v3"


@contextmanager
def _translated() -> Iterator[None]:
    from keystoneauth1 import exceptions as auth
    from openstack import exceptions as sdk

    try:
        yield
    except sdk.HttpException as error:
        raise _refusal(error.status_code, str(error.url or ""), error.details or error.message) from None
    except auth.HttpError as error:
        raise _refusal(error.http_status, error.url, error.message) from None
    except (auth.EndpointNotFound, sdk.EndpointNotFound, sdk.ServiceDisabledException) as error:
        raise MoorageError(f"The cloud's catalog lacks a service: {error}; see the setting openstack_region") from None
    except (auth.ConnectionError, auth.DiscoveryFailure, sdk.ServiceDiscoveryException) as error:
        raise UnavailableError(f"The cloud does not answer ({error}); try again later") from None
    except (auth.ClientException, sdk.SDKException) as error:
        raise MoorageError(f"A call to the cloud failed: {error}") from None


def _refusal(status: int | None, url: str | None, message: str) -> MoorageError:
    text = f"{(url or 'The cloud').partition('?')[0]} answered {status}: {message}"
    if status is None or status in (408, 429) or status >= 500:
        return UnavailableError(f"{text}; try again later")
    return CloudError(status, text)
