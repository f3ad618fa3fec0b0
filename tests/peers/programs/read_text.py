"""RapidOCR finds, turns and reads the lines of a picture, with three models."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rapidocr_onnxruntime import RapidOCR


def result():
    page = Image.new("RGB", (480, 192), "white")
    text = "Invoice 2041\nTotal due: 318.50\nThank you"
    ImageDraw.Draw(page).text((20, 20), text, "black", ImageFont.load_default(34), spacing=20)
    lines, _ = RapidOCR(det_limit_side_len=192)(np.asarray(page))
    boxes, texts, scores = zip(*lines, strict=True)
    return texts, np.append(boxes, scores)
