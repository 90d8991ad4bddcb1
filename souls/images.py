"""Makes an image fit for a model. It runs in a soul, since a stranger may have made the file."""

import base64
import io
import re
import warnings
from pathlib import PurePosixPath

from zoolib.errors import ZooError

MAX_SIDE = 1568  # Providers scale anything larger down.
MAX_PIXELS = 64_000_000
MAX_SENT_BYTES = 700 << 10
_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".heic", ".heif", ".avif")
_START = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP", re.DOTALL)
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")


def is_image(name: str, untrusted: bytes = b"") -> bool:
    return PurePosixPath(name).suffix.lower() in _SUFFIXES or bool(_START.match(untrusted))


def note_on_frames(untrusted: bytes) -> str:
    """Give a sentence, after a space, if an image has more pages or frames than the one that is shown."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"):
            opened = Image.open(io.BytesIO(untrusted), formats=_FORMATS)
        has_more = opened.format != "MPO" and getattr(opened, "is_animated", False)  # A camera adds its preview.
    except Exception:  # noqa: BLE001 - `as_data_url` has said what is wrong with it.
        return ""
    return " Only its first page or frame is shown; the others are left out." if has_more else ""


def as_data_url(untrusted: bytes, name: str) -> str:
    """Give an image as a `data:` URL: upright, scaled down, on white, and with no metadata such as its place."""
    from PIL import Image, ImageFile, ImageOps  # Here, since few runs need it.

    try:
        # Like a browser, pass over metadata with a wrong checksum. The pixels are read later, and must be whole.
        ImageFile.LOAD_TRUNCATED_IMAGES = True
        try:
            with warnings.catch_warnings(action="ignore"):
                opened = Image.open(io.BytesIO(untrusted), formats=_FORMATS)
        finally:
            ImageFile.LOAD_TRUNCATED_IMAGES = False
        opened.draft("RGB", (MAX_SIDE, MAX_SIDE))
        if opened.width * opened.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        upright = ImageOps.exif_transpose(opened)
        if upright.mode.startswith("I;16"):
            upright = upright.convert("I").point(lambda level: level / 256)
        upright = upright.convert("RGBA")
    except (Image.DecompressionBombError, MemoryError):
        raise ZooError(f"{name} has more than {MAX_PIXELS:,} pixels; scale it down") from None
    except Exception:  # noqa: BLE001 - A damaged file can make a decoder raise anything.
        raise ZooError(f"{name} is damaged, or no image in one of {', '.join(_FORMATS)}; save it as JPEG") from None
    upright.thumbnail((MAX_SIDE, MAX_SIDE))
    image = Image.new("RGB", upright.size, "white")
    image.paste(upright, mask=upright)
    for kind, quality in (("png", 0), ("jpeg", 85), ("jpeg", 50), ("jpeg", 15)):
        image.save(saved := io.BytesIO(), kind, quality=quality)
        if saved.tell() <= MAX_SENT_BYTES:
            break
    return f"data:image/{kind};base64,{base64.b64encode(saved.getvalue()).decode()}"
