import json

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def write_photo():
    """Saves pixels, or else noise of the given size, and returns them."""

    def write(path, pixels=None, size=(16, 12), **options):
        if pixels is None:
            pixels = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, **options)
        return pixels

    return write


@pytest.fixture
def write_transforms(tmp_path, write_photo):
    """Saves a transforms file. A frame is a path or a dict; by default frame i is at (i, 0, 4) and faces -z."""

    def write(frames, name="transforms.json", photos=True, **keys):
        frames = [{"file_path": frame} if isinstance(frame, str) else frame for frame in frames]
        for index, frame in enumerate(frames):
            frame.setdefault("transform_matrix", [[1, 0, 0, index], [0, 1, 0, 0], [0, 0, 1, 4], [0, 0, 0, 1]])
            if photos and not (tmp_path / frame["file_path"]).exists():
                write_photo(tmp_path / frame["file_path"])
        document = {**(keys or {"fl_x": 20}), "frames": frames}
        (tmp_path / name).write_text(json.dumps(document, ensure_ascii=False, indent=1), encoding="utf-8")
        return tmp_path / name

    return write
