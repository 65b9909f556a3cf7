"""Set MOORAGE_LOOPBACK_PROGRAMS to a folder with the control plane's programs."""

import os

import pytest

from moorage.drivers.testing import DriverContract, new_context, new_template
from moorage_loopback.driver import IMAGE, LoopbackDriver, Settings


class TestLoopback(DriverContract):
    @pytest.fixture
    def new_driver(self, tmp_path):
        variables = {name: os.environ.get(f"MOORAGE_LOOPBACK_{name.upper()}") for name in Settings.model_fields}
        # One context for all, since its state stands for the database, which outlives a restart.
        context = new_context(tmp_path / "loopback", {name: text for name, text in variables.items() if text})
        return lambda: LoopbackDriver(context)

    @pytest.fixture
    def template(self):
        return new_template(image_id=IMAGE)
