"""Packing this copy of mcpkit. The name on PyPI is someone else's, so nothing may fetch it."""

from __future__ import annotations

import base64
import hashlib
import io
import os
import re
import zipfile
from collections.abc import Iterable
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from pathlib import Path

from mcpkit import __version__
from mcpkit._base.errors import DefinitionError
from mcpkit._server.data_folder import users_folder

_INFO = f"mcpkit-{__version__}.dist-info"
#: The first bytes of a script, a Linux binary and a macOS binary.
_PROGRAMS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")


def own_files() -> dict[str, bytes]:
    """Read mcpkit's files in their installed layout, with the metadata that lists its plugins."""
    try:
        installed = distribution("mcpkit")
    except PackageNotFoundError:
        raise DefinitionError("mcpkit must be installed, and not just on the path") from None
    package = Path(__file__).parents[2]
    paths = sorted([*package.rglob("*.py"), package / "py.typed"])
    files = {path.relative_to(package.parent).as_posix(): path.read_bytes() for path in paths}
    for name in ("METADATA", "entry_points.txt"):
        files[f"{_INFO}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{_INFO}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    return files


def own_extras(wanted: Iterable[str]) -> list[str]:
    """Pick the names that are extras of mcpkit. A plugin's extra has the plugin's name."""
    return sorted({*wanted} & {*distribution("mcpkit").metadata.get_all("Provides-Extra", [])})


def own_wheel(folder: Path | None = None) -> Path:
    """Make a wheel of this mcpkit, and return its path.

    By default it goes in the user's data folder, under a hash of its content, and can stay there.
    """
    return _wheel(own_files(), _INFO, "py3-none-any", folder)


def installed_files(found: Distribution) -> dict[str, bytes]:
    """Read the files of an installed package, except those that its installer made."""
    made = ("direct_url.json", "RECORD", "INSTALLER", "REQUESTED")
    paths = (path for path in found.files or () if path.parts[0] != ".." and path.suffix != ".pyc")
    return {path.as_posix(): path.read_binary() for path in paths if path.name not in made}


def wheel_of(found: Distribution) -> Path:
    """Make a wheel of an installed package, in the user's data folder."""
    files = installed_files(found)
    info = next(
        name for name in files if name.endswith(".dist-info/WHEEL") and name.count("/") == 1
    )
    tags = [tag.split("-") for tag in re.findall(r"(?m)^Tag: (\S+)", files[info].decode())]
    tag = "-".join(".".join(dict.fromkeys(parts)) for parts in zip(*tags, strict=True))
    return _wheel(files, info.removesuffix("/WHEEL"), tag, None)


def _wheel(files: dict[str, bytes], info: str, tag: str, folder: Path | None) -> Path:
    record = "".join(f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    folder = folder or users_folder() / "wheels" / hashlib.sha256(record.encode()).hexdigest()[:12]
    path = folder / f"{info.removesuffix('.dist-info')}-{tag}.whl"
    if not zipfile.is_zipfile(path):
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")  # another install may be writing this wheel too
        draft.write_bytes(zipped(files))
        draft.replace(path)
    return path


def zipped(files: dict[str, bytes]) -> bytes:
    """Zip files without timestamps, so that the same files always give the same bytes."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if data.startswith(_PROGRAMS) else 0o100644) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
