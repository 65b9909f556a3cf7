"""Settings come from MOORAGE_* variables, then from moorage.toml. docs/settings.md lists them."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from moorage.drivers.cloud.settings import CloudSettings
from moorage.drivers.cluster_api.settings import ClusterApiSettings
from moorage.drivers.heat.settings import HeatSettings
from moorage.model.errors import MoorageError
from moorage.tools.setting_types import CommaList, FullPath
from moorage.tools.toolbox import Toolbox

FILE_NAME = "moorage.toml"


def _xdg(variable: str, fallback: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / fallback) / "moorage"


def _existing_folder(path: Path) -> Path:
    if not path.is_dir():
        raise ValueError(f"there is no folder {path}")
    return path


class Settings(BaseSettings, HeatSettings, ClusterApiSettings, CloudSettings):
    model_config = SettingsConfigDict(env_prefix="MOORAGE_", env_ignore_empty=True, extra="forbid", frozen=True)

    home: FullPath = Field(default_factory=lambda: _xdg("XDG_STATE_HOME", ".local/state"))
    cache: FullPath = Field(default_factory=lambda: _xdg("XDG_CACHE_HOME", ".cache"))
    host: str = "127.0.0.1"
    port: int = Field(9511, ge=1, le=65535)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda v: str(v).lower())] = (
        "info"
    )
    enabled_drivers: CommaList[str] = Field(["local"], min_length=1)
    programs_dir: Annotated[FullPath, AfterValidator(_existing_folder)] | None = None
    conda_channel: str = "conda-forge"
    offline: bool = False
    local_egress: bool = True
    local_allow_non_admins: bool = False
    local_cgroup_parent: FullPath | None = None
    health_seconds: float = Field(10, gt=0)
    heal_after_seconds: float = Field(120, ge=0)
    node_certificate_seconds: int = Field(365 * 24 * 3600, ge=60, le=5 * 365 * 24 * 3600)
    max_clusters_per_project: int = Field(20, ge=0)
    policy_file: FullPath | None = None
    token_seconds: int = Field(12 * 3600, ge=1, le=366 * 24 * 3600)
    keystone_url: str | None = Field(None, pattern=r"^https?://[^\s/]+\S*$")
    keystone_ca_file: FullPath | None = None
    keystone_cache_seconds: int = Field(60, ge=0)
    helm_program: FullPath | None = None
    helm_processes: int = Field(8, ge=1, le=1000)
    lock_acquire_timeout: int = Field(60, ge=0)
    chart_ca_file: FullPath | None = None
    ssh_key_path: FullPath | None = None
    armada_kubeconfig: FullPath | None = None
    armada_allowed_hosts: CommaList[str] = []
    armada_allowed_folders: CommaList[FullPath] = []
    url: str | None = None
    token: str | None = Field(None, repr=False)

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

    def toolbox(self) -> Toolbox:
        return Toolbox(self.cache, self.programs_dir, self.conda_channel, self.offline)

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
