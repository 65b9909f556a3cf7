import os
import subprocess
import sys

import pytest

from docs import settings_page
from moorage.config import settings
from moorage.model.errors import MoorageError
from moorage.model.identity import User
from moorage.server.home import Home
from moorage.server.wiring import load_drivers
from tests.support.server import REPOSITORY


@pytest.fixture
def file(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MOORAGE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MOORAGE_HOME", str(tmp_path))
    return tmp_path / "moorage.toml"


def test_the_environment_overrides_the_file(file, monkeypatch):
    file.write_bytes(b'\xef\xbb\xbfport = 1234\r\nlocal_egress = false\r\ncache = "beside"\r\n')
    monkeypatch.setenv("MOORAGE_PORT", "4321")
    loaded = settings.load()
    assert (loaded.port, loaded.host, loaded.cache) == (4321, "127.0.0.1", file.parent / "beside")
    assert loaded.driver_options("local")["egress"] is False


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"prot = 1", "unknown setting 'prot'; did you mean port"),
        (b"port = 99999", "port in .*moorage.toml is not valid"),
        (b"port = ", "line 1|end of document"),
        (b'programs_dir = "absent"', "there is no folder"),
        ("port = 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_explained(file, content, cause):
    file.write_bytes(content)
    with pytest.raises(MoorageError, match=cause):
        settings.load()


def test_a_bad_variable_is_named(file, monkeypatch):
    monkeypatch.setenv("MOORAGE_LOCAL_EGRESS", "perhaps")
    with pytest.raises(MoorageError, match="MOORAGE_LOCAL_EGRESS is not valid"):
        load_drivers(settings.load())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("local_egres = true", "unknown setting 'local_egres'; did you mean local_egress"),
        ("locl_egress = true", "unknown setting 'locl_egress'; did you mean local_egress"),
        ("cluster_api_kubconfig = 'off'", "did you mean cluster_api_kubeconfig"),
        ("enabled_drivers = ['heat']\nheat_boot_timeout_minutes = 0", "heat_boot_timeout_minutes in .* is not valid"),
    ],
)
def test_a_bad_setting_of_a_driver_is_explained(file, content, cause):
    file.write_text(content)
    with pytest.raises(MoorageError, match=cause):
        load_drivers(settings.load())


def test_a_drivers_paths_lists_and_maps_are_read_like_ours(file, monkeypatch):
    file.write_text('heat_template_files = { mesos-ubuntu = "mine.yaml" }\nheat_enabled_definitions = ["a"]')
    monkeypatch.setenv("MOORAGE_HEAT_ENABLED_DEFINITIONS", "b, c")
    heat = settings.load().of_driver("heat")
    assert (heat.template_files, heat.enabled_definitions) == ({"mesos-ubuntu": file.parent / "mine.yaml"}, ["b", "c"])
    monkeypatch.setenv("MOORAGE_HEAT_TEMPLATE_FILES", "{")
    with pytest.raises(MoorageError, match="MOORAGE_HEAT_TEMPLATE_FILES is not valid: it must be JSON"):
        settings.load().of_driver("heat")


def test_reading_the_settings_imports_no_driver(file):
    file.write_text("local_egress = false")
    script = "import sys; from moorage.config import settings; settings.load(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert [name for name in modules if name.startswith(("moorage.drivers", "moorage.nodes"))] == []


def test_the_manual_lists_every_setting():
    page = (REPOSITORY / "docs/reference/settings.md").read_text()
    assert settings_page.rewritten(page) == page, "run `make docs`"
    assert all(f"| `{name}` |" in page for name in settings_page.all_fields())


def test_clouds_yaml_keeps_the_users_entries_and_hides_the_password_in_errors(tmp_path):
    home = Home(tmp_path)
    home.clouds.write_text("clouds: {other: {region: north}}")
    home.write_clouds(
        "http://127.0.0.1:1", User(id="1", name="admin", project_id="2", project_name="admin", role="admin"), "secret"
    )
    assert "north" in home.clouds.read_text()
    assert (home.admin_password(), home.last_url()) == ("secret", "http://127.0.0.1:1")
    home.clouds.write_text("clouds:\n  token: secret: x\n")
    with pytest.raises(MoorageError, match="not valid YAML at line 2") as error:
        home.admin_password()
    assert "secret" not in str(error.value)
