"""Settings come from MOORAGE_* variables, then from moorage.toml. docs/settings.md lists them."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from moorage.model.errors import MoorageError
from moorage.tools.toolbox import Toolbox

FILE_NAME = "moorage.toml"
_PATHS = {
    *("home", "cache", "programs_dir", "policy_file", "keystone_ca_file", "helm_program", "chart_ca_file"),
    *("ssh_key_path", "armada_kubeconfig", "armada_allowed_folders"),
}


def _xdg(variable: str, fallback: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / fallback) / "moorage"


def _split(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _existing_folder(path: Path) -> Path:
    if not path.is_dir():
        raise ValueError(f"there is no folder {path}")
    return path


FullPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MOORAGE_", env_ignore_empty=True, extra="forbid", frozen=True)

    home: FullPath = Field(default_factory=lambda: _xdg("XDG_STATE_HOME", ".local/state"))
    cache: FullPath = Field(default_factory=lambda: _xdg("XDG_CACHE_HOME", ".cache"))
    host: str = "127.0.0.1"
    port: int = Field(9511, ge=1, le=65535)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda v: str(v).lower())] = (
        "info"
    )
    enabled_drivers: Annotated[list[str], NoDecode, BeforeValidator(_split)] = Field(["local"], min_length=1)
    programs_dir: Annotated[FullPath, AfterValidator(_existing_folder)] | None = None
    conda_channel: str = "conda-forge"
    offline: bool = False
    local_egress: bool = True
    local_allow_non_admins: bool = False
    local_cgroup_parent: FullPath | None = None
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
    armada_allowed_hosts: Annotated[list[str], NoDecode, BeforeValidator(_split)] = []
    armada_allowed_folders: Annotated[list[FullPath], NoDecode, BeforeValidator(_split)] = []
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
        return {key.removeprefix(f"{driver}_"): value for key, value in self if key.startswith(f"{driver}_")}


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
        return path.parent / Path(value).expanduser() if isinstance(value, str) else value

    for key in values.keys() & _PATHS:
        values[key] = [*map(beside, values[key])] if isinstance(values[key], list) else beside(values[key])
    return values
