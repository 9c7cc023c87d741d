"""The script that draws charts in a browser. It comes out of vl-convert, so no Node and no CDN is needed."""

from importlib.metadata import version
from pathlib import Path

from ..config import Config
from ..storage.blobs import replacing


def script_file(config: Config) -> Path:
    """Kept in the home folder, since bundling takes a second."""
    file = config.folder("cache") / f"vega-{version('vl-convert-python')}.js"
    if not file.exists():
        import vl_convert

        with replacing(file) as path:
            path.write_text(vl_convert.javascript_bundle(), encoding="utf-8")  # type: ignore[call-arg]
    return file
