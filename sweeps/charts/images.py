"""A Vega-Lite chart as an image file. It imports little, since the service calls it in a helper process."""

import math
import re
from typing import Any, Literal

ImageFormat = Literal["svg", "png", "pdf"]

PIXELS_PER_INCH = 300
MOST_PIXELS = 25e6
_POINTS_PER_INCH = 72


def image_of(spec: dict[str, Any], image_format: ImageFormat) -> bytes:
    import vl_convert  # Large, and only files need it.

    # No base address is allowed, so rendering can fetch nothing.
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    if image_format == "svg":
        return svg.encode()
    if image_format == "pdf":
        return vl_convert.svg_to_pdf(svg)
    width, height = map(float, re.findall(r'viewBox="0 0 ([\d.]+) ([\d.]+)"', svg)[0])
    return vl_convert.svg_to_png(
        svg, ppi=min(PIXELS_PER_INCH, _POINTS_PER_INCH * math.sqrt(MOST_PIXELS / (width * height)))
    )
