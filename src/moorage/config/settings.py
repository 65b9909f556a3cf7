"""Settings come from MOORAGE_* variables, then from moorage.toml. docs/reference/settings.md is made from these fields.

A driver declares its settings on its class, which is slow to import. So they are read and checked only by what
loads drivers: the server, and `moorage doctor`.
"""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, create_model, field_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from moorage.config.types import CommaList, FullPath
from moorage.model.errors import MoorageError

FILE_NAME = "moorage.toml"
DRIVERS_GROUP = "moorage.drivers"
_URL = r"^https?://[^\s/]+\S*$"
_S3 = r"^s3://[a-z0-9][a-z0-9.-]+(/\S*)?$"


def _xdg(variable: str, fallback: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / fallback) / "moorage"


def _existing_folder(path: Path) -> Path:
    if not path.is_dir():
        raise ValueError(f"there is no folder {path}")
    return path


class _Sources(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MOORAGE_", env_ignore_empty=True, extra="forbid", frozen=True)

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[PydanticBaseSettingsSource, ...]:
        return sources["env_settings"], sources["init_settings"]  # The arguments are the file's values.


Section = TypeVar("Section", bound=_Sources)


class Settings(_Sources):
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
    public_url: str | None = Field(
        None, pattern=_URL, description="The address at which clients call the server, for its links"
    )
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
    stop_seconds: float = Field(10, ge=0, description="How long SIGTERM lets a running step go on")
    keep_operations_days: float = Field(90, gt=0, le=36500, description="How long ended operations and events are kept")
    keep_audit_days: float = Field(400, gt=0, le=36500, description="How long the audit trail is kept")

    enabled_drivers: CommaList[str] = Field(
        ["local", "hosts"], min_length=1, description="The drivers, first match first"
    )
    max_clusters_per_project: int = Field(20, ge=0, description="The quota of a project that has none of its own")
    health_seconds: float = Field(10, gt=0, description="The least time between two checks of a cluster's health")
    heal_after_seconds: float = Field(120, ge=0, description="How long a running node may be unhealthy before healing")
    node_certificate_seconds: int = Field(
        365 * 24 * 3600, ge=60, le=5 * 365 * 24 * 3600, description="The life of a node's certificates"
    )
    snapshot_store: Annotated[str, Field(pattern=_S3)] | FullPath | None = Field(
        None,
        union_mode="left_to_right",
        description="Where [snapshots](../guides/snapshots.md) are kept: a folder, or `s3://BUCKET/PREFIX`. "
        "By default `snapshots` in `home`",
    )
    snapshot_s3_url: str | None = Field(None, pattern=_URL, description="The store's address, unless it is Amazon's")
    snapshot_s3_access_key: str | None = Field(None, description="By default it is found as AWS's own tools find it")
    snapshot_s3_secret_key: str | None = Field(None, repr=False, description="That key's secret")
    autoscaler_host: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9.:-]+$",
        description="Moorage's host name or IP, for [autoscalers](../guides/autoscaling.md) on `hosts` and `heat`",
    )
    autoscaler_port: int = Field(9512, ge=1, le=65535, description="Their port, which opens with the first of them")
    autoscaler_image: str = Field(
        "registry.k8s.io/autoscaling/cluster-autoscaler", description="Their image, without a tag"
    )
    autoscaler_idle_seconds: int = Field(600, ge=1, description="How long a node must be unneeded before it goes")
    programs_dir: Annotated[FullPath, AfterValidator(_existing_folder)] | None = Field(
        None, description="A folder of programs to use [before any other](local-driver.md#programs)"
    )
    programs_from: Literal["makers", "packages"] = Field(
        "makers",
        description="`makers` tries [their own builds](local-driver.md#programs) first; `packages` never does",
    )
    programs_mirror: str | None = Field(
        None, pattern=_URL, description="A mirror of the makers' downloads, with their host names as its first folders"
    )
    conda_channel: str = Field("conda-forge", description="A channel's name, or a mirror's URL")
    offline: bool = Field(False, description="Never download. A missing program is then an error")

    policy_file: FullPath | None = Field(
        None,
        description="[Rules](../guides/identity.md#policy) over the defaults. By default `policy.yaml` in `home`",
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
        None,
        pattern=_URL,
        description="Take tokens from [this Keystone](../guides/identity.md#keystone), and keep no users",
    )
    keystone_ca_file: FullPath | None = Field(None, description="What to check Keystone's certificate with")
    keystone_cache_seconds: int = Field(60, ge=0, description="How long a validated token is remembered")

    helm_program: FullPath | None = Field(None, description="The helm to use. By default Moorage fetches one")
    helm_processes: int = Field(8, ge=1, le=1000, description="How many run at once")
    lock_acquire_timeout: int = Field(60, ge=0, description="Seconds to wait for another apply to end")
    chart_ca_file: FullPath | None = Field(None, description="CAs to trust for documents and charts")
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

    openstack_cloud: str | None = Field(
        None, description="The entry of clouds.yaml that holds Moorage's own account in the cloud"
    )
    openstack_clouds_file: FullPath | None = Field(
        None, description="That clouds.yaml, if it is not where OpenStack's clients look"
    )
    openstack_region: str | None = Field(None, description="The region that clusters are made in, if there are several")
    openstack_interface: Literal["public", "internal", "admin"] = Field(
        "public", description="Which of the catalog's endpoints Moorage calls. Clusters call the public ones"
    )
    openstack_ca_file: FullPath | None = Field(
        None, description="The CAs that sign the cloud's certificates, else keystone_ca_file. Clusters get them"
    )

    @field_validator("snapshot_store", mode="before")
    @classmethod
    def _is_no_other_url(cls, value: object) -> object:
        if "://" in str(value) and not re.fullmatch(_S3, str(value)):
            raise ValueError("it must be a folder, or like s3://BUCKET/PREFIX")
        return value

    _file: Path | None = None
    _others: dict[str, Any] = {}
    """What the file holds for drivers."""

    def of_driver(self, driver: str) -> BaseModel | None:
        """The values of the model that an installed driver declares, if it does."""
        if (model := _model_of(metadata.entry_points(group=DRIVERS_GROUP)[driver])) is None:
            return None
        return _validated(_with_sources(model), self._others, self._file, _prefix(driver))

    def driver_options(self, driver: str) -> dict[str, Any]:
        prefixes = (f"{driver}_", "openstack_", "keystone_")
        shared = {key.removeprefix(prefixes[0]): value for key, value in self if key.startswith(prefixes)}
        return shared | dict(self.of_driver(driver) or ())

    def check_driver_keys(self) -> None:
        """Refuses a key in the file that no installed driver declares, enabled or not."""
        if self._others:
            named = (item for item in _drivers() if any(key.startswith(_prefix(item.name)) for key in self._others))
            _refuse_unknown(self._others.keys() - driver_fields(named).keys(), self._file)


def load() -> Settings:
    path = _file()
    values = _read(path) if path else {}
    others = {key: value for key, value in values.items() if key not in Settings.model_fields}
    prefixes = tuple(_prefix(item.name) for item in _drivers()) if others else ()
    _refuse_unknown((key for key in others if not key.startswith(prefixes)), path)
    settings = _validated(Settings, values, path)
    settings._file, settings._others = path, others
    return settings


def driver_fields(drivers: Iterable[metadata.EntryPoint]) -> dict[str, Any]:
    """pydantic's description of each of their settings, by its whole name."""
    return {
        _prefix(driver.name) + name: field
        for driver in drivers
        if (model := _model_of(driver))
        for name, field in model.model_fields.items()
    }


def _drivers() -> Iterable[metadata.EntryPoint]:
    return metadata.entry_points(group=DRIVERS_GROUP)


def _model_of(driver: metadata.EntryPoint) -> type[BaseModel] | None:
    try:
        return getattr(driver.load(), "settings_model", None)
    except ImportError:  # Its extra is not installed. That is reported if it is enabled.
        return None


def _with_sources(model: type[BaseModel]) -> type[_Sources]:
    bases: Any = (model, _Sources)
    return create_model(model.__name__, __base__=bases)


def _prefix(driver: str) -> str:
    return f"{driver.replace('-', '_')}_"


def _refuse_unknown(keys: Iterable[str], path: Path | None) -> None:
    for key in keys:
        close = difflib.get_close_matches(key.lower(), [*Settings.model_fields, *driver_fields(_drivers())], n=1)
        raise MoorageError(f"{path} has the unknown setting {key!r}" + (f"; did you mean {close[0]}?" if close else ""))


def _validated(section: type[Section], in_file: dict[str, Any], path: Path | None, prefix: str = "") -> Section:
    values: dict[str, Any] = {}
    for name, field in section.model_fields.items():
        if path and (key := prefix + name) in in_file:
            values[name] = _beside(path, in_file[key]) if _holds_paths(field.annotation) else in_file[key]
    try:
        return section(_env_prefix=f"MOORAGE_{prefix}", **values)
    except SettingsError as error:
        name = next(name for name in section.model_fields if f'"{name}"' in str(error))
        raise MoorageError(f"The setting MOORAGE_{(prefix + name).upper()} is not valid: it must be JSON") from None
    except ValidationError as error:
        problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        raise MoorageError(f"The settings {prefix}* are not valid: {cause}")
    key = f"{prefix}{problem['loc'][0]}"
    variable = f"MOORAGE_{key.upper()}"
    if problem["type"] == "missing" and len(problem["loc"]) == 1:
        raise MoorageError(f"The setting {key} is required; set it in {path or FILE_NAME}, or as {variable}")
    origin = variable if os.environ.get(variable) else f"{key} in {path}"
    raise MoorageError(f"The setting {origin} is not valid: {cause}")


def _file() -> Path | None:
    if named := os.environ.get("MOORAGE_CONFIG"):
        return Path(named)
    home = Path(os.environ.get("MOORAGE_HOME") or _xdg("XDG_STATE_HOME", ".local/state")).expanduser()
    places = (home / FILE_NAME, _xdg("XDG_CONFIG_HOME", ".config") / FILE_NAME)
    return next((place for place in places if os.path.exists(place)), None)  # noqa: PTH110 (never raises)


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise MoorageError(f"{path} is not UTF-8 text; save it as that") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise MoorageError(f"Cannot read the settings in {path}: {error}") from None


def _beside(file: Path, value: object) -> object:
    """A relative path is beside the file, whichever folder a command runs in."""
    if isinstance(value, dict):
        return {key: _beside(file, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_beside(file, item) for item in value]
    return file.parent / Path(value).expanduser() if isinstance(value, str) and "://" not in value else value


def _holds_paths(kind: object) -> bool:
    return kind is Path or any(map(_holds_paths, get_args(kind)))
