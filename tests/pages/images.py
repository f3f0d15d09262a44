"""Coloured squares with a table of their tags, for the examples of docs/images.md."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

COLOURS = np.array(["red", "green", "blue"])


def draw(folder, has_colour):
    Path(folder).mkdir()
    rng = np.random.default_rng(0)
    names = [f"{number:03}.png" for number in range(len(has_colour))]
    for name, own in zip(names, has_colour, strict=True):
        pixels = 200 * own + rng.integers(50, size=(16, 16, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(Path(folder) / name)
    return names


def prepare():
    has_colour = np.random.default_rng(0).random((120, 3)) < 0.4
    tags = [";".join(COLOURS[own]) for own in has_colour]
    pd.DataFrame({"file": draw("photos", has_colour), "tags": tags}).to_csv("tags.csv", index=False)
    draw("new_photos", np.eye(3, dtype=bool))
