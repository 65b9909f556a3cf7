import io
import json
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.images import archive as image_archive
from moorage.model.errors import InvalidError
from tests.support.archives import Image, tar

IMAGE = Image("hello")


@pytest.fixture
def store(tmp_path):
    return lambda data, name=None: image_archive.store(io.BytesIO(data), tmp_path / "stored.tar", name)


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_an_archive_is_stored_plain_with_full_names(store, tmp_path, mode):
    files = {f"./{name}": content for name, content in IMAGE.docker_files(["app:1", "localhost/app"]).items()}
    names = ["docker.io/library/app:1", "localhost/app:latest"]
    assert store(tar(files, mode)) == names
    with tarfile.open(tmp_path / "stored.tar", "r:") as stored:
        assert json.load(stored.extractfile("manifest.json"))[0]["RepoTags"] == names
        assert stored.extractfile("./one/layer.tar").read() == IMAGE.layer


@pytest.mark.parametrize("files", [IMAGE.oci_files("latest"), IMAGE.docker_files(None)])
def test_an_image_without_a_name_must_be_given_one(store, files):
    with pytest.raises(InvalidError, match="--name"):
        store(tar(files))
    assert store(tar(files), "given") == ["docker.io/library/given:latest"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a whole tar archive"),
        (tar({"etc/passwd": b"root"}), "holds no image"),
        (tar({"manifest.json": b"{"}), "cannot be read"),
        (tar({"manifest.json": IMAGE.docker_files(["a"])["manifest.json"]}), "lacks config.json"),
        (tar(IMAGE.docker_files(["Capitals"])), "not an image name"),
    ],
    ids=range(5),
)
def test_what_is_wrong_is_named(store, data, cause):
    with pytest.raises(InvalidError, match=cause):
        store(data)


@given(oci=st.booleans(), mode=st.sampled_from(["w", "w:gz", "w:xz"]), share=st.floats(0, 0.6))
def test_a_cut_archive_is_always_refused(store, oci, mode, share):
    whole = tar(IMAGE.oci_files("app:1") if oci else IMAGE.docker_files(["app:1"]), mode)
    with pytest.raises(InvalidError):
        store(whole[: int(len(whole.rstrip(b"\0")) * share)])


@pytest.mark.parametrize("lost", [-1, -2, -3])
def test_an_oci_archive_that_lacks_any_blob_is_refused(store, lost):
    files = IMAGE.oci_files("app:1")
    del files[list(files)[lost]]
    with pytest.raises(InvalidError, match="lacks blobs"):
        store(tar(files))
