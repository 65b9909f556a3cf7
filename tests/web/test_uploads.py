"""What an upload may hold, and where a relative location is looked for. No browser is needed."""

import io
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest

from moorage.charts.documents.document import Text
from moorage.charts.documents.load import Input
from moorage.charts.sources.policy import SourcePolicy
from moorage.config.settings import Settings
from moorage.model.errors import InvalidError
from moorage.server.chart_setup import chart_setup
from moorage.services import uploads
from moorage.web.forms import Form
from tests.support.server import REPOSITORY

SHOP = REPOSITORY / "examples/shop"
FOLDER = {str(path.relative_to(SHOP.parent)): path.read_bytes() for path in SHOP.rglob("*") if path.is_file()}


def as_tar(files, kind=tarfile.REGTYPE):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.type = len(content), kind
            archive.addfile(member, io.BytesIO(content))
    return {"it.tar.gz": packed.getvalue()}


def as_zip(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return {"it.zip": packed.getvalue()}


@pytest.fixture
def charts_of(tmp_path):
    def find(documents, files, allowed=()):
        setup = chart_setup(Settings(cache=tmp_path, home=tmp_path), lambda *_: None, for_others=True)
        setup = replace(setup, policy=SourcePolicy(is_limited=True, folders=allowed))
        context = SimpleNamespace(charts=SimpleNamespace(setup=setup))
        with ThreadPoolExecutor(1) as pool:  # Playwright keeps an event loop running in this thread.
            return pool.submit(uploads.charts_of, context, Input(documents), files).result()

    return find


@pytest.mark.parametrize("pack", [dict, as_tar, as_zip])
def test_the_example_carries_its_charts(charts_of, pack):
    files = uploads.unpacked(pack(FOLDER))
    assert [text.name for text in uploads.documents_in(files)] == ["manifest.yaml"]
    charts = charts_of(uploads.documents_in(files), files)
    assert charts.keys() == {"stock", "front"}
    assert "templates/page.yaml" in charts["stock"]


def test_a_relative_location_is_found_only_in_the_upload_or_an_allowed_folder(charts_of):
    text = FOLDER["shop/manifest.yaml"]
    assert charts_of([Text("manifest", text)], {}, allowed=(SHOP,)).keys() == {"stock", "front"}
    for location in ("charts", f"{'../' * 20}{SHOP}/charts"):
        with pytest.raises(InvalidError, match="is relative, and is neither in the upload"):
            charts_of([Text("manifest", text.replace(b"location: charts", f"location: {location}".encode()))], {})
    outside = text.replace(b"subpath: page", f"subpath: {'../' * 20}{SHOP}/charts/page".encode())
    with pytest.raises(InvalidError, match="may not read"):
        charts_of([Text("manifest", outside)], uploads.unpacked(FOLDER))


@pytest.mark.parametrize("pack", [dict, as_tar, as_zip])
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: {"../out": b""}, "outside its folder"),
        (lambda: {"/out": b""}, "outside its folder"),
        (lambda: {"a": b"", "a/b": b""}, "inside another file"),
        (lambda: {"a" * 300: b""}, "cannot be a file's name"),
        (lambda: {"big": bytes(uploads.MOST_BYTES + 1)}, "more than the limit"),
        (lambda: dict.fromkeys(map(str, range(uploads.MOST_FILES + 1)), b""), "more than the limit"),
    ],
)
def test_an_upload_past_a_limit_is_refused(pack, make, words):
    with pytest.raises(InvalidError, match=words):
        uploads.unpacked(pack(make()))


def test_links_and_damage_are_refused():
    with pytest.raises(InvalidError, match="is a link"):
        uploads.unpacked(as_tar({"link": b""}, tarfile.SYMTYPE))
    for name in ("it.zip", "it.tgz"):
        with pytest.raises(InvalidError, match="not an archive"):
            uploads.unpacked({name: b"nonsense"})
    for text, words in (("!! a", "cannot be read"), ("YQ==", "cannot be read"), (" a\n b\n c", "limit of 2 files")):
        form = Form({"upload": text})
        assert form.files("upload", 2) == {}
        assert words in form.errors["upload"]
