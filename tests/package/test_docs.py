"""The manual's examples run, its links resolve, and it names everything that is public."""

import hashlib
import inspect
import os
import re
import shlex
import subprocess
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import typer

import lanecrypt as lc
import real_age
from commands import LANECRYPT
from lanecrypt._algorithms import CIPHERS, HASHES
from lanecrypt._algorithms.chains.engine import Chained
from lanecrypt._cli import app_for
from manual import DOCS, ROOT, blocks, prose, read

PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
NEEDS_A_GPU = "# This example needs a GPU."


def examples(pages, language, wanted=lambda code: True):
    found = [(page, code) for page in pages for code in blocks(page, language) if wanted(code.lstrip())]
    assert found
    ids = [f"{page.name}:{len(code) - len(code.lstrip()) + 1}" for page, code in found]
    group = pytest.mark.xdist_group("transformers")  # Importing it takes seconds, so one worker does.
    cases = [pytest.param(page, code, marks=[group] * ("transformers" in code)) for page, code in found]
    return pytest.mark.parametrize(("page", "code"), cases, ids=ids)


@examples(PAGES, "python", lambda code: "pyspark" not in code)  # That one is run with the tests of Spark.
def test_a_python_example_runs(page, code, request, tmp_path, monkeypatch):
    if NEEDS_A_GPU in code:
        request.getfixturevalue("cuda")
    if '["age", ' in code:
        real_age.program()
    for module in re.findall(r"^(?:import|from) (?!lanecrypt)([\w.]+)", code, re.MULTILINE):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    exec(compile(code, page, "exec"), {"__name__": "example"})


# The examples on data.bin need openssl, and are run beside the other tests that do.
@examples([PAGES[0], DOCS / "cli.md"], "sh", lambda code: code.startswith("lanecrypt") and "data.bin" not in code)
def test_a_shell_example_runs(page, code, tmp_path):
    if "lanecrypt table" in code:
        pytest.importorskip("pyarrow")
    if "model.safetensors" in code:
        pytest.importorskip("safetensors.numpy").save_file({"w": np.eye(3)}, tmp_path / "model.safetensors")
    (tmp_path / "backup.tar").write_bytes(bytes(50_000))
    (tmp_path / "people.csv").write_text("id,email,phone\n007,ada@example.com,555 0100\n008,,555 0101\n")
    script = f'lanecrypt() {{ {shlex.join(LANECRYPT)} "$@"; }}\n{code}'
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()


def test_the_worked_example_adds_a_hash(monkeypatch):
    names = {}
    exec(next(code for code in blocks(DOCS / "architecture.md", "python") if "SHA512_256" in code), names)
    monkeypatch.setitem(HASHES, "sha512_256", Chained(names["SHA512_256"], keyed=False))
    rows = [bytes(range(size)) for size in (0, 111, 112, 250)]
    assert lc.digest_rows(rows, "sha512_256") == [hashlib.new("sha512_256", row).digest() for row in rows]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = Path(os.path.normpath(page.parent / path)) if path else page
    return target.is_relative_to(ROOT) and target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert [link for link in re.findall(r"\]\((?!https://)([^)]*)\)", prose(page)) if not resolves(page, link)] == []


def test_the_readme_links_to_every_page():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in read(PAGES[0])] == []


MODULES = "age", "hazmat"
PUBLIC = [name for name in (*lc.__all__, "open") if name not in MODULES]
PUBLIC += [f"{module}.{name}" for module in MODULES for name in getattr(lc, module).__all__]


@pytest.mark.xdist_group("transformers")
@pytest.mark.parametrize("module", ["tables", "torch", "transformers"])
def test_the_reference_gives_the_names_for_other_libraries(module):
    pytest.importorskip("pyarrow" if module == "tables" else module)
    for name in getattr(lc, module).__all__:
        test_the_reference_gives_a_public_name_with_its_signature(f"{module}.{name}")


@pytest.mark.parametrize("name", PUBLIC)
def test_the_reference_gives_a_public_name_with_its_signature(name):
    value, reference = reduce(getattr, name.split("."), lc), read(DOCS / "reference.md")
    results = lc.Fingerprint, lc.Hasher, lc.Keyset, lc.DeviceInfo, lc.DeviceArray, lc.TensorReader, lc.TensorSlice
    if value in results or (inspect.isclass(value) and issubclass(value, Exception)):
        assert f"`lc.{name}`" in reference
    else:
        bare = [each.replace(annotation=each.empty) for each in inspect.signature(value).parameters.values()]
        assert f"\nlc.{name}{inspect.Signature(bare)}\n" in reference


def test_the_reference_names_every_algorithm_and_environment_variable():
    sources = "".join(map(read, Path(lc.__file__).parent.rglob("*.py")))
    names = {
        *HASHES,
        *(re.sub("-(ecb|cbc|ctr|gcm|siv)$", "", name) for name in CIPHERS),
        *re.findall(r"LANECRYPT_[A-Z]+", sources),
    }
    assert {name for name in names if f"`{name}`" not in read(DOCS / "reference.md")} == set()


def commands(group, prefix=""):
    for name, command in group.commands.items():
        yield from commands(command, f"{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


COMMANDS = dict(commands(typer.main.get_command(app_for())))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_command_line_page_names_a_command_and_its_options(name):
    page = read(DOCS / "cli.md")
    assert f"`{name}`" in page
    shown = set(re.findall(r"(?<![\w-])--?[A-Za-z][a-z-]*", page))
    options = [[*each.opts, *each.secondary_opts] for each in COMMANDS[name].params if each.param_type_name == "option"]
    assert [spellings for spellings in options if shown.isdisjoint(spellings)] == []
