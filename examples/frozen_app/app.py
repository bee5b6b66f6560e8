"""An app that carries its model. tailrace brings its own PyInstaller hook, so this is all that it takes:

pyinstaller --add-data ../digits/model:model app.py
dist/app/app ../digits/images.npy
"""

import sys
from pathlib import Path

import numpy as np

import tailrace

with tailrace.load(Path(__file__).parent / "model") as model:
    print(*model.predict(np.load(sys.argv[1]))["digit"])
