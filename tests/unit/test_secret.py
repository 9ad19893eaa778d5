import pytest

from arpwarden import InputError, Secret, read_secret


@pytest.mark.parametrize("content", ["s3cret value", "s3cret value\n", "\ufeffs3cret value\r\n"])
def test_secret_is_read_from_file_or_credential(tmp_path, monkeypatch, content):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "key").write_text(content)
    assert read_secret(Secret(file=tmp_path / "key")) == "s3cret value"
    assert read_secret(Secret(credential="key")) == "s3cret value"


@pytest.mark.parametrize("content", [b"", b"s3cret\nsecond line", b"s3cret\xff", b"s3cret" * 2000], ids=len)
def test_invalid_secret_is_rejected_without_quoting_it(tmp_path, content):
    (tmp_path / "key").write_bytes(content)
    with pytest.raises(InputError, match="one line of ASCII") as caught:
        read_secret(Secret(file=tmp_path / "key"))
    assert "s3cret" not in str(caught.value)
