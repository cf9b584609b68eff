"""Movies as MP4 for talks: H.264 that any player takes, with a clock and a scale bar."""

import math
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from acquisition.errors import UserError
from streamer.recording.export.movies import Clip, spread

RATES = (10, 60)  # frames a second that slides and projectors play smoothly
SIDES = (512, 1920)  # of the longer side, in pixels
SPEEDS = (0.001, 10_000)
CONTRAST_SAMPLES = 48
CONTRAST_S = 2.0  # of a residual, whose noise is alike throughout


def write_video(clip: Clip, path: Path, speed: float, progress: Callable[[int, int], None]) -> None:
    """Write a movie that plays at `speed` times real time; the frame before a gap stays on show."""
    if not SPEEDS[0] <= speed <= SPEEDS[1]:
        raise UserError(f"--speed is {speed:g}; give {SPEEDS[0]} to {SPEEDS[1]}, where 1 is real time")
    fps = clip.recording.fps
    rate = float(np.clip(fps * speed, *RATES))
    elapsed_s = clip.times - clip.times[0]
    count = max(round((elapsed_s[-1] + 1 / fps) / speed * rate), 1)
    shown = np.searchsorted(elapsed_s, np.arange(count) * speed / rate + 0.5 / fps) - 1
    picks, repeats = np.unique(shown, return_counts=True)
    painter = _Painter(clip)

    def pictures() -> Iterator[bytes]:
        for done, (pick, repeat, image) in enumerate(zip(picks, repeats, clip.images(picks), strict=True), 1):
            yield from [painter.paint(image, clip.times[pick])] * repeat
            progress(done, len(picks))

    _encode(pictures(), painter.size, rate, path)


class _Painter:
    """Grey pictures with one contrast for the whole clip, so that brightness means the same throughout."""

    def __init__(self, clip: Clip) -> None:
        self._clip = clip
        height, width = clip.recording.info.shape
        longer = max(height, width)
        self._zoom = min(math.ceil(SIDES[0] / longer), SIDES[1] / longer)
        self.size = 2 * math.ceil(width * self._zoom / 2), 2 * math.ceil(height * self._zoom / 2)
        self._font = ImageFont.load_default(max(self.size) // 32)
        count = len(clip.frames)
        if clip.kind == "residual":
            count = min(count, math.ceil(CONTRAST_S * clip.recording.fps))
        limits = [
            np.percentile(values, [0.2, 99.8])
            for image in clip.images(spread(count, CONTRAST_SAMPLES))
            if (values := image[np.isfinite(image)]).size
        ] or [np.zeros(2)]
        self._low, self._high = float(np.min(limits)), float(np.max(limits))

    def paint(self, image: np.ndarray, time_s: float) -> bytes:
        grey = (image - self._low) * (255 / (self._high - self._low or 1))
        picture = Image.fromarray(np.fmin(np.fmax(grey, 0), 255).astype(np.uint8))  # fmax turns NaN black
        resampling = Image.Resampling.NEAREST if self._zoom >= 1 else Image.Resampling.BOX
        picture = picture.resize(self.size, resampling)
        draw, (width, height), margin = ImageDraw.Draw(picture), self.size, max(self.size) // 64

        def label(x: float, y: float, text: str, anchor: str) -> None:
            draw.text((x, y), text, 255, self._font, anchor, stroke_width=1, stroke_fill=0)

        label(margin, margin, f"{time_s:.3f} s", "la")
        if pixel_size_um := self._clip.recording.info.pixel_size_um:
            most_um = width / 4 / self._zoom * pixel_size_um
            decade = 10.0 ** math.floor(math.log10(most_um))
            bar_um = max(step * decade for step in (1, 2, 5) if step * decade <= most_um)
            right, bottom = width - margin, height - margin
            left = right - round(bar_um / pixel_size_um * self._zoom)
            draw.rectangle((left, bottom - margin // 2, right, bottom), 255, outline=0)
            label(right, bottom - margin, f"{bar_um / 1000:g} mm", "rs")
        return picture.tobytes()


def _encode(pictures: Iterator[bytes], size: tuple[int, int], rate: float, path: Path) -> None:
    source = f"-v error -f rawvideo -pix_fmt gray -s {size[0]}x{size[1]} -r {rate:.6f} -i -"
    target = "-c:v libx264 -preset veryfast -crf 18 -pix_fmt yuv420p -movflags +faststart"
    command = [imageio_ffmpeg.get_ffmpeg_exe(), *source.split(), *target.split(), f"file:{path}"]
    with tempfile.TemporaryFile() as log:
        ffmpeg = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log)
        assert ffmpeg.stdin
        try:
            with suppress(BrokenPipeError):  # it has stopped, and its log says why
                ffmpeg.stdin.writelines(pictures)
        finally:
            ffmpeg.communicate()
        log.seek(0)
        complaint = log.read().decode(errors="replace").strip()
    if ffmpeg.returncode or complaint:
        raise OSError(f"ffmpeg: {complaint.splitlines()[0] if complaint else 'stopped early'}")
