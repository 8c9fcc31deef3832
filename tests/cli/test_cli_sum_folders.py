"""`lanecrypt sum -r` and `--unlisted`."""

import errno
import os
import sys
from pathlib import Path

import pytest

import commands
from commands import tool

run = commands.run

IN_ORDER = [".hidden", "B", "a/deep/x", "a/z", "a.txt", "line\nfeed", "\U0001f511", os.fsdecode(b"\xff")]
PATHS = [f"top/{name}" for name in IN_ORDER]


@pytest.fixture(autouse=True)
def tree(run):
    for path in map(Path, reversed(PATHS)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(path))
    Path("top/empty").mkdir()


def sums(*names):
    return tool("sha256sum", *names).out


def redirected(run, monkeypatch, line, file):
    with open(file, "w") as out, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", out)
        result = run(line)
    return result._replace(out=Path(file).read_bytes())


def test_folders_are_walked_in_the_order_of_bytes(run):
    assert run("sum -r top") == run("sum --recursive top/") == (0, sums(*PATHS), b"")
    assert run("sum -r") == (0, sums(*(f"./{path}" for path in PATHS)), b"")
    assert run("sum -r top/B - top/a") == (0, sums("top/B", "-", "top/a/deep/x", "top/a/z"), b"")
    assert run("sum -r top/empty") == (0, b"", b"")


def test_little_is_read_of_a_large_file_before_it_is_handed_on(run, monkeypatch):
    def counted(descriptor, size, real=os.read):
        amounts.append(len(data := real(descriptor, size)))
        return data

    sizes, amounts = (0, 8191, 8192, 8193, 65536, 131071, 131072, 300_000), []
    for size in sizes:
        Path(f"top/empty/{size:06}").write_bytes(os.urandom(size))
    wanted = sums(*(f"top/empty/{size:06}" for size in sizes))
    monkeypatch.setattr(os, "read", counted)
    assert run("sum -r top/empty") == (0, wanted, b"")
    assert sum(amounts) == sum(sizes[:-2]) + 2 * 8192


def test_links_are_followed(run):
    Path("links").mkdir()
    for name, target in ("1", "a/deep"), ("2", "B"), ("3", "a/deep"):
        os.symlink(f"../top/{target}", f"links/{name}")
    assert run("sum -r links") == (0, sums("links/1/x", "links/2", "links/3/x"), b"")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: os.symlink("gone", path), ": it is a link to nothing"),
        (lambda path: os.symlink("odd", path), ": it is a link to nothing"),
        (lambda path: os.symlink("..", path), " is a link to a folder that holds it"),
        (lambda path: os.symlink(os.devnull, path), " is a pipe, a socket or a device"),
        (lambda path: os.mkfifo(path), " is a pipe, a socket or a device"),
        (os.mkdir, ": Permission denied"),
    ],
    ids=["dangling", "to itself", "loop", "device", "pipe", "unreadable"],
)
def test_what_is_not_a_file_is_one_line_and_the_rest_is_done(run, monkeypatch, make, words):
    def scandir(path, real=os.scandir):
        """Permissions do not stop root."""
        if path == "top/a/odd":
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return real(path)

    make("top/a/odd")
    monkeypatch.setattr(os, "scandir", scandir)
    result = run("sum -r top")
    assert result.failed_with(f"top/a/odd{words}") and result.out == sums(*PATHS)
    assert run("sum -c --unlisted top", stdin=result.out).failed_with(f"top/a/odd{words}")


def test_a_tree_deeper_than_any_path(run):
    home, levels = os.getcwd(), 1100
    for _ in range(levels):
        os.mkdir("deep")
        os.chdir("deep")
    os.chdir(home)
    try:
        result = run("sum -r deep top")
    finally:
        tool("rm -r deep")
    assert result.failed_with("File name too long") and result.out == sums(*PATHS)


def test_a_list_does_not_list_itself(run, monkeypatch):
    os.symlink("SUMS", "top/link")
    Path("top/a/SUMS").touch()
    Path("top/SUMS").touch()
    os.link("top/SUMS", "top/twin")
    wanted = sums(*PATHS[:2], "top/a/SUMS", *PATHS[2:])
    assert redirected(run, monkeypatch, "sum -r top top/SUMS", "top/SUMS") == (0, wanted, b"")


def test_unlisted_files_are_reported(run):
    Path("list").write_bytes(sums("top/.hidden", "top/B", "top/a.txt", *PATHS[-2:]))
    lines = b"top/a/deep/x: UNLISTED\ntop/a/z: UNLISTED\n\\top/line\\nfeed: UNLISTED\n"
    wanted = 1, lines, b"lanecrypt: WARNING: 3 files are not listed\n"
    assert run("sum -c list --quiet --unlisted top/a --unlisted top") == wanted
    assert run("sum -c list --unlisted top").out == run("sum -c list").out + lines
    assert run("sum -c list --status --unlisted top") == (1, b"", b"")
    assert run("sum -c list --quiet -r").out == lines.replace(b"top", b"./top")
    assert run("sum -c list --quiet -r --unlisted top/empty") == (0, b"", b"")
    assert run("sum -c list --unlisted top/B").failed_with("top/B: Not a directory")


@pytest.mark.parametrize("folder", ["top/a", "./top//a/", "alias", "{}/top/a"])
@pytest.mark.parametrize("start", ["./top/a/", "top//a/./", "{}/top/a/", "alias/", "alias/../a/"])
def test_spelling_does_not_count(run, start, folder):
    os.symlink("top/a", "alias")
    start, folder = start.format(os.getcwd()), folder.format(os.getcwd())
    assert run("sum -c --quiet --unlisted", folder, stdin=sums(f"{start}z", f"{start}deep/x")) == (0, b"", b"")


def test_a_new_link_to_a_listed_file_is_unlisted(run):
    os.symlink("B", "top/link")
    assert run("sum -c --quiet --unlisted top", stdin=sums(*PATHS))[:2] == (1, b"top/link: UNLISTED\n")


def test_the_lists_count_together_and_are_not_reported(run, monkeypatch):
    Path("one").write_bytes(sums(*PATHS[:3]))
    Path("top/two").write_bytes(sums(*PATHS[3:]))
    assert redirected(run, monkeypatch, "sum -c -r --quiet one top/two", "report") == (0, b"", b"")


def test_a_list_that_cannot_be_used_does_not_make_every_file_unlisted(run):
    for name in "absent", "top/B":
        result = run(f"sum -c -r {name}")
        assert result[:2] == (1, b"") and b"not looked for" in result.err
