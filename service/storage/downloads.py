"""Fetches the files of known data sets."""

from pathlib import Path

import httpx
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from ...sweeps.errors import InputError


def download(url: str, target: Path) -> None:
    columns = ("{task.description}", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    try:
        with (
            httpx.stream("GET", url, follow_redirects=True, timeout=60) as response,
            Progress(*columns, console=Console(stderr=True), transient=True) as progress,
            target.open("wb") as file,
        ):
            if response.is_error:
                raise InputError("", f"the server answered {response.status_code} {response.reason_phrase}")
            bar = progress.add_task(
                f"Downloading {target.name}", total=int(response.headers.get("content-length", 0)) or None
            )
            for chunk in response.iter_bytes():
                file.write(chunk)
                progress.update(bar, completed=response.num_bytes_downloaded)
    except httpx.HTTPError as error:
        raise InputError("", str(error) or type(error).__name__) from None
