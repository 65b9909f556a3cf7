from docs import labels_page
from tests.support.server import REPOSITORY

PAGE = REPOSITORY / "docs/reference/labels.md"


def test_the_page_is_current():
    assert PAGE.read_text() == labels_page.page(), "run `make docs`"


def test_it_tells_the_cases_apart():
    assert {
        "| `auto_healing_enabled` | Heat, CAPI, Helm | yes | yes | yes | yes |",
        "| `auto_scaling_enabled` | Heat, CAPI, Helm | with `local_egress` | with `autoscaler_host` "
        "| with `autoscaler_host` | yes |",
        "| `boot_volume_size` | Heat, CAPI, Helm | no | no | yes | yes |",
        "| `local_ports` |  | yes | refused | refused | refused |",
        "| `use_podman` | Heat | no | no | no | no |",
    } <= set(PAGE.read_text().splitlines())
