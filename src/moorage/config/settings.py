"""Settings come from MOORAGE_* variables, then from moorage.toml. docs/settings.md is made from these fields."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from moorage.binaries.resolver import Binaries
from moorage.config.types import CommaList, FullPath
from moorage.drivers.cluster_api.settings import ClusterApiSettings
from moorage.drivers.heat.settings import HeatSettings
from moorage.drivers.openstack.settings import CloudSettings
from moorage.model.errors import MoorageError

FILE_NAME = "moorage.toml"
_URL = r"^https?://[^\s/]+\S*$"


def _xdg(variable: str, fallback: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / fallback) / "moorage"


def _existing_folder(path: Path) -> Path:
    if not path.is_dir():
        raise ValueError(f"there is no folder {path}")
    return path


class Settings(BaseSettings, HeatSettings, ClusterApiSettings, CloudSettings):
    model_config = SettingsConfigDict(env_prefix="MOORAGE_", env_ignore_empty=True, extra="forbid", frozen=True)

    home: FullPath = Field(
        default_factory=lambda: _xdg("XDG_STATE_HOME", ".local/state"),
        description="All state. By default `~/.local/state/moorage`, following `XDG_STATE_HOME`",
    )
    cache: FullPath = Field(
        default_factory=lambda: _xdg("XDG_CACHE_HOME", ".cache"),
        description="Fetched programs and charts. By default `~/.cache/moorage`, following `XDG_CACHE_HOME`. "
        "Delete it to fetch afresh, but not while a cluster runs; do not move it",
    )
    host: str = Field("127.0.0.1", description="Where the server listens")
    port: int = Field(9511, ge=1, le=65535, description="Its port")
    tls_certificate: FullPath | None = Field(None, description="Serve HTTPS with this certificate chain, in PEM")
    tls_key: FullPath | None = Field(None, description="Its key, if that is in another file")
    public_url: str | None = Field(None, pattern=_URL, description="How clients reach the server, for its links")
    trusted_proxies: CommaList[str] = Field(
        ["127.0.0.1"], description="Addresses or ranges whose `X-Forwarded-For` and `X-Forwarded-Proto` count"
    )
    requests_per_second: int = Field(
        1000, ge=0, description="Allowed to each project by each replica; 0 for any number"
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda v: str(v).lower())] = (
        Field("info", description="`debug`, which logs reads too, `info`, `warning` or `error`")
    )
    log_format: Literal["text", "json"] = Field("text", description="`text` or `json`")
    metrics_token: str | None = Field(None, repr=False, description="If set, `/metrics` needs it as a bearer token")
    otlp_endpoint: str | None = Field(None, pattern=_URL, description="An OTLP/HTTP collector to send traces to")

    database_url: str | None = Field(
        None, repr=False, description="`postgresql://USER:PASSWORD@HOST/NAME`. By default SQLite, in `home`"
    )
    encryption_key_file: FullPath | None = Field(None, description="By default `encryption.key` in `home`")
    role: Literal["both", "api", "worker"] = Field("both", description="`api`, `worker` or `both`")
    machine_name: str | None = Field(None, description="This machine's name among replicas. By default its host name")
    lease_seconds: float = Field(20, ge=2, description="How long a replica may be silent. The same on all")
    stop_seconds: float = Field(10, ge=0, description="How long SIGTERM lets a step in hand go on")
    keep_operations_days: float = Field(90, gt=0, le=36500, description="How long ended operations and events are kept")
    keep_audit_days: float = Field(400, gt=0, le=36500, description="How long the audit trail is kept")

    enabled_drivers: CommaList[str] = Field(["local"], min_length=1, description="The drivers, first match first")
    max_clusters_per_project: int = Field(20, ge=0, description="The quota of a project that has none of its own")
    health_seconds: float = Field(10, gt=0, description="The least time between two looks at a cluster's health")
    heal_after_seconds: float = Field(120, ge=0, description="How long a running node may be unhealthy before healing")
    node_certificate_seconds: int = Field(
        365 * 24 * 3600, ge=60, le=5 * 365 * 24 * 3600, description="The life of a node's certificates"
    )
    programs_dir: Annotated[FullPath, AfterValidator(_existing_folder)] | None = Field(
        None, description="A folder of programs to use [before any other](local-driver.md#programs)"
    )
    conda_channel: str = Field("conda-forge", description="A channel's name, or a mirror's URL")
    offline: bool = Field(False, description="Never download. A missing program is then an error")
    local_egress: bool = Field(
        True, description="Whether nodes can reach beyond this machine. Read as a cluster starts"
    )
    local_allow_non_admins: bool = Field(
        False, description="Let members use the local driver, and so act as the server's user"
    )
    local_cgroup_parent: FullPath | None = Field(
        None, description="A delegated cgroup v2 folder to make clusters under, instead of systemd scopes"
    )

    policy_file: FullPath | None = Field(
        None, description="[Rules](identity.md#policy) over the defaults. By default `policy.yaml` in `home`, if there"
    )
    admin_password: str | None = Field(
        None,
        min_length=20,
        repr=False,
        description="The first admin's, of 20 characters or more. By default it is made",
    )
    token_seconds: int = Field(
        12 * 3600, ge=1, le=366 * 24 * 3600, description="How long a built-in user's token lasts"
    )
    keystone_url: str | None = Field(
        None, pattern=_URL, description="Take tokens from [this Keystone](identity.md#keystone), and keep no users"
    )
    keystone_ca_file: FullPath | None = Field(None, description="What to check Keystone's certificate with")
    keystone_cache_seconds: int = Field(60, ge=0, description="How long a validated token is remembered")

    helm_program: FullPath | None = Field(None, description="The helm to use. By default Moorage fetches one")
    helm_processes: int = Field(8, ge=1, le=1000, description="How many run at once")
    lock_acquire_timeout: int = Field(60, ge=0, description="Seconds to wait for another apply to end")
    chart_ca_file: FullPath | None = Field(None, description="Authorities to trust for documents and charts")
    chart_cache_megabytes: int = Field(
        2048, ge=1, description="The size of each chart cache. The charts used longest ago are removed first"
    )
    ssh_key_path: FullPath | None = Field(None, description="The key for git sources with `auth_method: ssh`")
    armada_kubeconfig: FullPath | None = Field(None, description="The cluster behind [`/api/v1.0`](armada-api.md)")
    armada_allowed_hosts: CommaList[str] = Field(
        [], description="[Where the server may fetch](armada-api.md#what-the-server-may-reach) documents and charts"
    )
    armada_allowed_folders: CommaList[FullPath] = Field([], description="Where it may read them")

    url: str | None = Field(None, description="For commands: the server to talk to")
    token: str | None = Field(
        None, repr=False, description="For commands: its token. By default they log in as the admin of `clouds.yaml`"
    )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings  # `load` passes the file's values as arguments.

    def toolbox(self) -> Binaries:
        return Binaries(self.cache, self.programs_dir, self.conda_channel, self.offline)

    def driver_options(self, driver: str) -> dict[str, Any]:
        prefixes = (f"{driver}_", "openstack_", "keystone_")
        return {key.removeprefix(prefixes[0]): value for key, value in self if key.startswith(prefixes)}


def load() -> Settings:
    path = _file()
    values = _read(path) if path else {}
    for key in values.keys() - Settings.model_fields.keys():
        close = difflib.get_close_matches(key.lower(), Settings.model_fields, n=1)
        raise MoorageError(f"{path} has the unknown setting {key!r}" + (f"; did you mean {close[0]}?" if close else ""))
    try:
        return Settings(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        origin = f"MOORAGE_{key.upper()}" if os.environ.get(f"MOORAGE_{key.upper()}") else f"{key} in {path}"
        raise MoorageError(
            f"The setting {origin} is not valid: {problem['msg'].removeprefix('Value error, ')}"
        ) from None


def _file() -> Path | None:
    if named := os.environ.get("MOORAGE_CONFIG"):
        return Path(named)
    home = Path(os.environ.get("MOORAGE_HOME") or _xdg("XDG_STATE_HOME", ".local/state")).expanduser()
    places = (home / FILE_NAME, _xdg("XDG_CONFIG_HOME", ".config") / FILE_NAME)
    return next((place for place in places if os.path.exists(place)), None)  # noqa: PTH110 (never raises)


def _read(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise MoorageError(f"{path} is not UTF-8 text; save it as that") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise MoorageError(f"Cannot read the settings in {path}: {error}") from None

    # A relative path is beside the file, whichever folder a command runs in.
    def beside(value: object) -> object:
        if isinstance(value, dict):
            return {key: beside(item) for key, item in value.items()}
        if isinstance(value, list):
            return [*map(beside, value)]
        return path.parent / Path(value).expanduser() if isinstance(value, str) else value

    paths = {key for key, field in Settings.model_fields.items() if _holds_paths(field.annotation)}
    return {key: beside(value) if key in paths else value for key, value in values.items()}


def _holds_paths(kind: object) -> bool:
    return kind is Path or any(map(_holds_paths, get_args(kind)))
