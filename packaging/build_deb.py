"""Build dist/hacrm_VERSION_ARCH.deb. Run it with the project's virtual environment: `make deb`.

Debian 12 lacks several of the libraries, and has others in older versions than we need. So the package carries them
all in a virtual environment of its own, /usr/lib/hacrm, in the versions that the tests ran with.

It must outlast an upgrade of the system. So it has their compiled parts for later Pythons too, and `postinst` chooses
the interpreter.
"""

import argparse
import compileall
import filecmp
import gzip
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

from click.shell_completion import BashComplete, FishComplete, ZshComplete
from config_pages import config_pages
from manpage import hactl_page

from hactl.cli import tree
from hactl.main import COMPLETE

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
NEWEST_MINOR = max(15, sys.version_info.minor)
PYTHONS = [f"python3.{minor}" for minor in range(sys.version_info.minor, NEWEST_MINOR + 1)]
PRIVATE = "usr/lib/hacrm"
SITE = f"{PRIVATE}/lib/{PYTHONS[0]}/site-packages"
UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
COMPLETIONS = {
    BashComplete: "usr/share/bash-completion/completions/hactl",
    ZshComplete: "usr/share/zsh/vendor-completions/_hactl",
    FishComplete: "usr/share/fish/vendor_completions.d/hactl.fish",
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Build the Debian package.")
    parser.add_argument("--output-dir", type=Path, default=CHECKOUT / "dist")
    folder = parser.parse_args().output_dir
    folder.mkdir(parents=True, exist_ok=True)
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    package = folder / f"hacrm_{PROJECT['version']}_{architecture}.deb"
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "root")
        add_code(root, Path(scratch))
        add_commands(root)
        add_documents(root)
        shutil.copytree(CHECKOUT / "systemd", root / "lib/systemd/system")
        add_control(root, architecture)
        build = ["dpkg-deb", "--root-owner-group", "-Zzstd", "-z9", "--build", str(root), str(package)]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
    print(package)


def add_code(root: Path, scratch: Path) -> None:
    """All Pythons share one folder of libraries, since a compiled module has its Python's version in its name."""
    tested = scratch / "constraints.txt"
    tested.write_text(
        "".join(f"{each.name}=={each.version}\n" for each in metadata.distributions() if each.name != "hacrm")
    )
    subprocess.run(
        [*UV, "build", "--wheel", f"--python={sys.executable}", f"--out-dir={scratch}", CHECKOUT], check=True
    )
    (wheel,) = scratch.glob("*.whl")
    install = [*UV, "pip", "install", f"--python={sys.executable}", "--only-binary=:all:", "--link-mode=copy"]
    for python in PYTHONS:
        target = [f"--python-version={python.removeprefix('python')}", f"--target={scratch / python}"]
        subprocess.run([*install, *target, f"--constraint={tested.as_uri()}", wheel], check=True)
        merge(scratch / python, root / SITE)
    for python in PYTHONS[1:]:
        write(root / PRIVATE / f"lib/{python}/site-packages/hacrm.pth", f"/{SITE}\n")
    compileall.compile_dir(root / SITE, stripdir=str(root), prependdir="/", quiet=1, workers=0)
    write(root / PRIVATE / "pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = false\n")
    (root / PRIVATE / "bin").mkdir()
    # Unpacking a new version leaves the second link alone, so a daemon can be restarted at any moment.
    (root / PRIVATE / "bin/python").symlink_to("chosen-python")


def merge(source: Path, site: Path) -> None:
    for path in sorted(path for path in source.rglob("*") if path.is_file()):
        name = path.relative_to(source)
        if name.parts[0] in ("bin", ".lock") or name.name in ("direct_url.json", "uv_cache.json"):
            continue
        if not (site / name).exists():
            (site / name).parent.mkdir(parents=True, exist_ok=True)
            path.rename(site / name)
        elif name.suffix in (".py", ".so") and not filecmp.cmp(path, site / name, shallow=False):
            sys.exit(f"{name} is not the same for {source.name} as for {PYTHONS[0]}, so the two cannot share it.")


def add_commands(root: Path) -> None:
    for name, entry in PROJECT["scripts"].items():
        module, function = entry.split(":")
        script = f"#!/{PRIVATE}/bin/python -I\nfrom {module} import {function}\n\nraise SystemExit({function}())\n"
        write(root / "usr/bin" / name, script).chmod(0o755)
    for shell, path in COMPLETIONS.items():
        write(root / path, shell(tree.root(), {}, "hactl", COMPLETE).source())


def add_documents(root: Path) -> None:
    written = {page.name: page.read_text() for page in (HERE / "man").iterdir()}
    for name, text in (written | config_pages() | {"hactl.1": hactl_page()}).items():
        write(root / f"usr/share/man/man{name[-1]}/{name}.gz", gzip.compress(text.encode(), mtime=0))
    manual = root / "usr/share/doc/hacrm"
    for folder in ("docs", "model"):
        shutil.copytree(CHECKOUT / folder, manual / folder)
    for page in ("README.md", "CONTRIBUTING.md"):
        shutil.copy(CHECKOUT / page, manual)
    shutil.copytree(CHECKOUT / "etc", manual / "examples")
    (manual / "etc").symlink_to("examples")  # The pages link to it by this name.
    own = "".join(f"{licence.read_text()}\n" for licence in CHECKOUT.glob("LICENSE*"))
    write(
        manual / "copyright", f"{own}The libraries under /{PRIVATE} have their licences in their .dist-info folders.\n"
    )


def add_control(root: Path, architecture: str) -> None:
    files = sorted(path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    values = {
        "VERSION": PROJECT["version"],
        "ARCHITECTURE": architecture,
        "ANY_PYTHON": " | ".join(PYTHONS),
        "PYTHONS": " ".join(PYTHONS),
        "PYTHON_TRIGGERS": "\n".join(f"interest-noawait /usr/lib/{python}" for python in PYTHONS),
        "SITE": f"/{SITE}",
        "LIBC": platform.libc_ver()[1],  # The libraries' builds were chosen for this one.
        "SIZE": str(sum(path.stat().st_size for path in files) // 1024),
    }
    for source in (HERE / "debian").iterdir():
        text = re.sub(r"@([A-Z_]+)@", lambda found: values[found[1]], source.read_text())
        write(root / "DEBIAN" / source.name, text).chmod(0o755 if text.startswith("#!") else 0o644)
    sums = (f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(root)}\n" for path in files)
    write(root / "DEBIAN/md5sums", "".join(sums))


def write(path: Path, content: str | bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


if __name__ == "__main__":
    main()
