"""A frame under a numbered grid, from which a person can read off a pixel."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

from snugfit.report.canvas import AMBER, font
from snugfit.sensing.frame import Frame


def draw_pixels(frame: Frame) -> Image.Image:
    """The same size as the frame, so that an image viewer's own coordinates serve too."""
    image = frame.depth if frame.intensity is None else frame.intensity
    gray = cv2.normalize(np.sqrt(np.abs(image.astype(np.float32))), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    picture = Image.fromarray(cv2.equalizeHist(gray) if frame.intensity is None else gray).convert("RGB")
    pen, spacing = ImageDraw.Draw(picture, "RGBA"), 50 * max(1, round(picture.width / 1200))
    for x in range(spacing, picture.width, spacing):
        pen.line((x, 0, x, picture.height), (*AMBER, 70))
        pen.text((x, 2), str(x), AMBER, font(spacing * 3 // 10), "mt")
    for y in range(spacing, picture.height, spacing):
        pen.line((0, y, picture.width, y), (*AMBER, 70))
        pen.text((2, y), str(y), AMBER, font(spacing * 3 // 10), "lm")
    return picture
