"""A wheel and a git URL each do the main job, and so do the oldest declared libraries. These need a package index."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(python, folder):
    run(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT, cwd=folder)
    (built,) = folder.glob("lanecrypt-*-py3-none-any.whl")
    return built


def git_url(python, folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_does_the_main_job(source, tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    python, command = (tmp_path / "venv" / "bin" / name for name in ("python", "lanecrypt"))
    run(python, "-m", "pip", "install", source(python, tmp_path), cwd=tmp_path)

    package = Path(run(python, "-c", "import lanecrypt; print(lanecrypt.__path__[0])", cwd=tmp_path).strip())
    assert package.is_relative_to(tmp_path) and (package / "py.typed").is_file()
    assert "ok" in run(python, ROOT / "examples" / "tour.py", ROOT / "LICENSE", cwd=tmp_path)
    assert "passed" in run(command, "selftest", "--device", "cpu", "sha256", "aes-128-gcm", cwd=tmp_path)
    assert "lanecrypt[opencl]" in run(command, "devices", cwd=tmp_path)
    assert "lanecrypt[columns]" in run(command, "bench", "blake3", "sha256/column", "-s", "1MB", cwd=tmp_path)


def test_the_oldest_declared_versions_work(tmp_path, request):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (
        each for name in ("columns", "dask", "opencl", "remote") for each in project["optional-dependencies"][name]
    )
    floors = [each.replace(">=", "==") for each in (*project["dependencies"], *extras)]
    wanted = "blake3", "hypothesis", "pycryptodome", "pytest"
    tools = [each for each in project["optional-dependencies"]["test"] if each.startswith(wanted)]
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    python, command = (tmp_path / "venv" / "bin" / name for name in ("python", "lanecrypt"))
    run(python, "-m", "pip", "install", ROOT, *floors, "pandas==2.2.0", "polars==1.3.0", *tools, cwd=tmp_path)

    assert "ok" in run(python, ROOT / "examples" / "tour.py", ROOT / "LICENSE", cwd=tmp_path)
    assert "passed" in run(command, "selftest", "sha256", "aes-128-gcm", cwd=tmp_path)
    names = "test_cli_sum", "test_columns", "test_dask", "test_table_csv", "test_table_parquet"
    files = [next(ROOT.glob(f"tests/*/{name}.py")) for name in names]
    assert "passed" in run(python, "-m", "pytest", "-n", "auto", *files, cwd=ROOT)
    # Asked for last, so that a machine without OpenCL still checks the rest before it skips.
    assert "passed" in run(command, "selftest", "--device", request.getfixturevalue("opencl"), "sha256", cwd=tmp_path)
