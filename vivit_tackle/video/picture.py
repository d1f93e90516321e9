"""A decoded frame as a player shows it: upright, in ordinary colour and without interlacing."""

import av
import numpy as np
from av.video.reformatter import Interpolation
from jaxtyping import Float, UInt8

from vivit_tackle.video.window import resize

# Transfer characteristics, as ITU-T H.273 numbers them.
_PQ, _HLG = 16, 18
# ITU-R BT.2408: diffuse white in HDR is 203 cd/m², on a display that peaks at 1,000.
_WHITE_NITS, _PEAK_NITS = 203.0, 1000.0
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
# ITU-R BT.2407, for linear light.
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)

Picture = UInt8[np.ndarray, "height width 3"]
Light = Float[np.ndarray, "height width 3"]


def _display_matrix(frame: av.VideoFrame) -> tuple[int, int, int, int]:
    """The a, b, c, d that send the stored pixel (x, y) to (ax + cy, bx + dy) on the screen."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return 1, 0, 0, 1
    a, b, _, c, d = np.frombuffer(bytes(side_data), np.int32)[:5].tolist()
    return a, b, c, d


def to_square(frame: av.VideoFrame, size: int) -> Picture:
    return _shown(frame, size, size)


def to_display(frame: av.VideoFrame, pixel_aspect: float, longest: int) -> Picture:
    """In its own proportions, with even sides, as a video encoder needs."""
    sides = np.array([frame.width * pixel_aspect, frame.height])
    width, height = (2 * np.ceil(sides * longest / sides.max() / 2 - 1e-6)).astype(int).tolist()
    return _shown(frame, width, height)


def _shown(frame: av.VideoFrame, width: int, height: int) -> Picture:
    """The size is that before it is turned upright."""
    hdr = is_hdr(frame)
    rows = frame.height if frame.interlaced_frame else min(frame.height, height)
    # Where it has no rows to shrink, FFmpeg's full chroma gives wrong colours in 16 bits.
    chroma = Interpolation(0) if hdr and rows == frame.height else Interpolation.FULL_CHR_H_INT
    # Shrinking during the conversion to RGB takes an eighth of the time of converting all of a 1080p frame.
    picture = frame.to_ndarray(
        format="rgb48le" if hdr else "rgb24",
        width=min(frame.width, width),
        height=rows,
        interpolation=Interpolation.AREA | chroma,
        threads=1,
    )
    if frame.interlaced_frame:
        picture = picture[::2]  # the two fields are of different moments
    picture = resize(picture, width, height)
    if hdr:
        picture = from_hdr(picture.astype(np.float32) / 65535, frame)
    return np.ascontiguousarray(upright(picture, frame))


def upright(stored: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """A view of a picture or a plane of this frame, turned and mirrored as a player would."""
    a, b, c, d = _display_matrix(frame)
    across, down = a, d
    if abs(b) > abs(a):
        stored, across, down = stored.swapaxes(0, 1), c, b
    return stored[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (_PQ, _HLG)


def from_hdr(signal: Light, frame: av.VideoFrame) -> Picture:
    """`signal` is this frame's red, green and blue, from 0 to 1."""
    return _tone_map(_pq_nits(signal) if frame.color_trc == _PQ else _hlg_nits(signal))


def _pq_nits(signal: Light) -> Light:
    """The PQ EOTF of ITU-R BT.2100."""
    power = signal ** (1 / 78.84375)
    return 10000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610)


def _hlg_nits(signal: Light) -> Light:
    """The HLG EOTF of ITU-R BT.2100, with its system gamma of 1.2."""
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return _PEAK_NITS * scene * (scene @ _BT2020_LUMA)[..., None] ** 0.2


def _tone_map(nits: Light) -> Picture:
    """Keeps shadows and mid-tones as they are, and rolls the highlights off into what is left."""
    light = np.maximum(nits @ _BT2020_TO_BT709.T, 0) / _WHITE_NITS
    knee = 0.5
    over = np.maximum(light.max(axis=-1, keepdims=True) - knee, 0)
    light *= (knee + over / (1 + over / (1 - knee))) / (knee + over)
    return (255 * light ** (1 / 2.4)).round().astype(np.uint8)
