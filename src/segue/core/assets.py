"""Third-party files: fetched on first use, checked, converted to a plain form and cached."""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from segue.core.errors import AssetError, needs_extra
from segue.core.files import staged_file


@dataclass(frozen=True)
class Asset:
    """A file that Segue uses but does not ship.

    Args:
        name: The plain form's path under `SEGUE_ASSETS` or the cache.
        sources: The SHA-256 of each upstream file, by its pinned URL.
        convert: Writes the plain form (second argument) from the checked downloads (first).
    """

    name: str
    sources: Mapping[str, str]
    convert: Callable[[list[Path], Path], object] = lambda got, out: shutil.copyfile(got[0], out)

    def path(self) -> Path:
        """The plain form: from `SEGUE_ASSETS`, else the cache, else upstream."""
        offline = os.environ.get("SEGUE_ASSETS")
        if offline and (found := Path(offline, self.name)).exists():
            return found
        with needs_extra("assets"):
            import pooch
        cache = pooch.os_cache("segue")
        if not (plain := cache / self.name).exists():
            try:
                downloads = [
                    Path(pooch.retrieve(url, f"sha256:{digest}", path=cache / "downloads"))
                    for url, digest in self.sources.items()
                ]
            except (OSError, ValueError) as error:
                raise AssetError(
                    f"Could not fetch {self.name}: {error}\nOn a machine that is offline, set "
                    f"SEGUE_ASSETS to a folder that holds {self.name}."
                ) from error
            with staged_file(plain) as scratch:
                self.convert(downloads, scratch)
        return plain
