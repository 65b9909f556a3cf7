"""All that imports openstacksdk and keystoneauth. Inside `connect`, their errors become ours."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import certifi
import yaml
from keystoneauth1 import access, loading
from keystoneauth1 import exceptions as auth
from keystoneauth1.identity import v3
from keystoneauth1.identity.access import AccessInfoPlugin
from keystoneauth1.session import Session
from openstack import connection, proxy
from openstack import exceptions as sdk
from openstack.config import OpenStackConfig

from moorage.drivers.openstack.errors import refusal
from moorage.model.errors import MoorageError, UnavailableError


class Connection(connection.Connection):
    raise_for_status = staticmethod(sdk.raise_from_response)

    @property
    def access(self) -> Any:
        """What Keystone says of the token."""
        login: Any = self.session.auth
        return login.get_access(self.session)

    @cached_property
    def heat(self) -> Any:
        """Not `orchestration`, which looks for a version document at an address where Heat has none."""
        interface, region = self.config.get_interface("orchestration"), self.config.get_region_name() or None
        return proxy.Proxy(self.session, service_type="orchestration", interface=interface, region_name=region)


def public_roots() -> str:
    return certifi.contents()


def token_login(token: str, facts: Any, auth_url: str) -> Any:
    return AccessInfoPlugin(access.create(body=facts, auth_token=token), auth_url=auth_url)


def credential_login(credential_id: str, secret: str, auth_url: str) -> Any:
    return v3.ApplicationCredential(
        auth_url, application_credential_id=credential_id, application_credential_secret=secret
    )


def password_login(**options: str) -> Any:
    return loading.get_plugin_loader("v3password").load_from_options(**options)


def account_login(account: str, clouds_file: Path | None, trust_id: str | None) -> Any:
    place = f"the cloud {account} of {clouds_file or 'clouds.yaml'}"
    try:
        files = [str(clouds_file)] if clouds_file else None
        entry = OpenStackConfig(config_files=files, load_envvars=False).get_one(account)
        if trust_id is None:
            return entry.get_auth()
        scopes = ("project_", "domain_", "tenant_", "system_")
        unscoped = {key: value for key, value in entry.config["auth"].items() if not key.startswith(scopes)}
        return loading.get_plugin_loader(entry.config["auth_type"]).load_from_options(**unscoped, trust_id=trust_id)
    except yaml.YAMLError:  # Its message quotes the line, which may hold a password.
        raise MoorageError(f"Cannot use {place}: the file is not YAML") from None
    except (sdk.ConfigException, auth.ClientException, OSError, TypeError) as error:
        raise MoorageError(f"Cannot use {place}: {error}") from None


@contextmanager
def connect(login: Any, region: str | None, interface: str, **session_options: Any) -> Iterator[Connection]:
    session = Session(login, **session_options)
    try:
        with closing(session.session):
            # Glance's own five retries would hold a request for 15 seconds.
            yield Connection(
                session=session,
                region_name=region,
                interface=interface,
                strict_proxies=True,
                image_status_code_retries=0,
            )
    except sdk.HttpException as error:
        raise refusal(error.status_code, str(error.url or ""), error.details or error.message) from None
    except auth.HttpError as error:
        raise refusal(error.http_status, error.url, error.message) from None
    except (auth.EndpointNotFound, sdk.EndpointNotFound, sdk.ServiceDisabledException) as error:
        raise MoorageError(f"The cloud's catalog lacks a service: {error}; see the setting openstack_region") from None
    except (auth.ConnectionError, auth.DiscoveryFailure, sdk.ServiceDiscoveryException) as error:
        raise UnavailableError(f"The cloud does not answer ({error}); try again later") from None
    except (auth.ClientException, sdk.SDKException) as error:
        raise MoorageError(f"A call to the cloud failed: {error}") from None
