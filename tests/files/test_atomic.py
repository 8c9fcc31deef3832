"""Output that appears only when it is complete."""

import os
import stat

import pytest

from lanecrypt._files.atomic import atomic_output


@pytest.fixture(params=["unnamed draft", "named draft"])
def path(request, tmp_path, monkeypatch):
    if request.param == "named draft":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    return tmp_path / ("n" * 255)


def write(path, data=b"new"):
    with atomic_output(path) as file:
        file.write(data)


def test_it_appears_at_the_end_with_the_usual_mode(path):
    with atomic_output(path) as file:
        file.write(b"new")
        file.flush()
        assert not path.exists()
    assert path.read_bytes() == b"new" and [*path.parent.iterdir()] == [path]
    (path.parent / "usual").touch()
    assert path.stat().st_mode == (path.parent / "usual").stat().st_mode


def test_a_failure_leaves_the_earlier_file(path):
    path.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt), atomic_output(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"earlier" and [*path.parent.iterdir()] == [path]


def test_a_link_is_followed_and_the_mode_is_kept(path):
    path.touch()
    path.chmod(0o640)
    (link := path.parent / "link").symlink_to(path)
    write(link)
    assert link.is_symlink() and path.read_bytes() == b"new" and stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_path_may_be_bytes(path):
    for data in b"first", b"second":
        write(os.fsencode(path), data)
        assert path.read_bytes() == data


def test_the_writer_may_close_the_file(path):
    with atomic_output(path) as file, file:
        file.write(b"new")
    assert path.read_bytes() == b"new"


def test_a_pipe_is_written_and_not_replaced(path):
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(path)
        assert reader.read() == b"new" and path.is_fifo()


def test_an_open_descriptor_keeps_what_it_has(path):
    with path.open("ab", buffering=0) as log:
        log.write(b"earlier ")
        write(f"/dev/fd/{log.fileno()}")
    assert path.read_bytes() == b"earlier new"


@pytest.mark.parametrize("name", ["absent/out", "absent/", "."])
def test_errors_come_first_and_name_the_output(path, name):
    wanted = f"{path.parent}/{name}"
    with pytest.raises(OSError) as caught, atomic_output(wanted):
        pytest.fail("the block ran")
    assert caught.value.filename == wanted and not [*path.parent.iterdir()]
