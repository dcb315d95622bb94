"""Build dist/hacrm_VERSION_ARCH.deb. Run it with the project's virtual environment: `make deb`.

Debian 12 lacks several of the libraries, and has others in older versions than we need. So the package carries them
all in a virtual environment of its own, /usr/lib/hacrm, in the versions that the tests ran with.
"""

import argparse
import compileall
import gzip
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path
from string import Template

from click.shell_completion import BashComplete, FishComplete, ZshComplete
from manpage import hactl_page

from hactl.cli import tree
from hactl.main import COMPLETE

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
PRIVATE = "usr/lib/hacrm"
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
    site = root / PRIVATE / f"lib/python{PYTHON}/site-packages"
    tested = scratch / "constraints.txt"
    tested.write_text(
        "".join(f"{each.name}=={each.version}\n" for each in metadata.distributions() if each.name != "hacrm")
    )
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--root-user-action=ignore"]
    subprocess.run([*pip, f"--constraint={tested}", f"--target={site}", str(CHECKOUT)], check=True)
    shutil.rmtree(site / "bin")
    for origin in site.glob("*.dist-info/direct_url.json"):
        origin.unlink()
    compileall.compile_dir(site, stripdir=str(root), prependdir="/", quiet=1, workers=0)
    write(root / PRIVATE / "pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = false\n")
    (root / PRIVATE / "bin").mkdir()
    (root / PRIVATE / "bin/python").symlink_to(f"/usr/bin/python{PYTHON}")


def add_commands(root: Path) -> None:
    for name, entry in PROJECT["scripts"].items():
        module, function = entry.split(":")
        script = f"#!/{PRIVATE}/bin/python -I\nfrom {module} import {function}\n\nraise SystemExit({function}())\n"
        write(root / "usr/bin" / name, script).chmod(0o755)
    for shell, path in COMPLETIONS.items():
        write(root / path, shell(tree.root(), {}, "hactl", COMPLETE).source())


def add_documents(root: Path) -> None:
    pages = {"hactl.1": hactl_page()} | {page.name: page.read_text() for page in (HERE / "man").iterdir()}
    for name, text in pages.items():
        write(root / f"usr/share/man/man{name[-1]}/{name}.gz", gzip.compress(text.encode(), mtime=0))
    manual = root / "usr/share/doc/hacrm"
    shutil.copytree(CHECKOUT / "docs", manual / "docs")
    shutil.copytree(CHECKOUT / "etc", manual / "examples")
    shutil.copy(CHECKOUT / "README.md", manual)
    own = "".join(f"{licence.read_text()}\n" for licence in CHECKOUT.glob("LICENSE*"))
    write(
        manual / "copyright", f"{own}The libraries under /{PRIVATE} have their licences in their .dist-info folders.\n"
    )


def add_control(root: Path, architecture: str) -> None:
    files = sorted(path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    shutil.copytree(HERE / "debian", root / "DEBIAN")
    control = Template((HERE / "debian/control").read_text()).substitute(
        version=PROJECT["version"],
        architecture=architecture,
        python=PYTHON,
        libc=platform.libc_ver()[1],  # pip chose the libraries' builds for this one
        size=sum(path.stat().st_size for path in files) // 1024,
    )
    write(root / "DEBIAN/control", control)
    sums = (f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(root)}\n" for path in files)
    write(root / "DEBIAN/md5sums", "".join(sums))


def write(path: Path, content: str | bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


if __name__ == "__main__":
    main()
