import pytest
from pydantic import create_model

from mucosa.libs.errors import InputError
from mucosa.libs.io.files import content_digest, resolve_relative, to_path


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hush/hush@lab/a.svs",
        "https://hush@lab/a.svs",
        "simplecache::s3://k:hush@lab/a",
        "https://lab/a?hush",
    ],
)
def test_a_url_with_a_secret_is_refused_without_repeating_it(url):
    with pytest.raises(InputError) as refusal:
        to_path(url)
    assert "hush" not in str(refusal.value)


def test_a_content_digest_follows_values_and_not_the_names_of_classes():
    old, new = (create_model(name, likely=(float, 0.5)) for name in ("Old", "New"))
    assert content_digest(old()) == content_digest(new()) != content_digest(new(likely=0.6))


def test_paths_beside_a_remote_manifest():
    folder = to_path("s3://lab/scans@2026/lists")
    assert str(resolve_relative(folder, r"..\a.svs")) == "s3://lab/scans@2026/a.svs"
