"""The unchanged programs that wsrun is measured on, and their inputs."""

import random
import subprocess
import textwrap
from dataclasses import dataclass
from functools import cache
from pathlib import Path

FONT = "/usr/share/fonts/truetype/dejavu/DejaVuSerif.ttf"

BOOSTING = """
import hashlib, numpy
from sklearn.ensemble import HistGradientBoostingClassifier
x = numpy.random.default_rng(1).normal(size=(30000, 30))
y = x[:, 0] * x[:, 1] + numpy.sin(3 * x[:, 2]) + x[:, 3:9].sum(axis=1) > 0
model = HistGradientBoostingClassifier(max_iter=100, early_stopping=False).fit(x, y)
print(hashlib.sha256(model.predict(x)).hexdigest())
"""


@dataclass(frozen=True)
class Program:
    """A command whose standard output is its whole answer. With a tolerance, that is a number."""

    name: str
    command: tuple[str, ...]
    tolerance: float = 0


def make_page(folder: Path) -> Program:
    text = (Path(__file__).parents[1] / "LICENSE").read_text().replace('"', "")
    lines = textwrap.wrap(" ".join(text.split()), 80)
    drawing = [word for i, line in enumerate(lines)
               for word in ("-draw", f'text 60,{80 + 50 * i} "{line}"')]
    subprocess.run(["gm", "convert", "-size", f"1700x{50 * len(lines) + 100}", "xc:white", "-font",
                    FONT, "-pointsize", "30", *drawing, folder / "page.png"], check=True)
    return Program("tesseract", ("tesseract", f"{folder}/page.png", "-", "--dpi", "300"))


def make_table(folder: Path) -> Program:
    numbers = random.Random(1)
    with (folder / "table.csv").open("w") as table:
        for _ in range(20000):
            row = [numbers.gauss(0, 1) for _ in range(30)]
            label = row[0] * row[1] + abs(row[2]) + sum(row[3:9]) > 0
            print(int(label), *(f"{value:.3f}" for value in row), sep=",", file=table)
    (folder / "xgboost.conf").write_text(
        f'data = "{folder}/table.csv?format=csv&label_column=0"\nobjective = binary:logistic\n'
        "tree_method = hist\nnum_round = 80\nverbosity = 0\nmodel_out = /dev/stdout\n")
    return Program("XGBoost", ("xgboost", f"{folder}/xgboost.conf"))


def make_picture(folder: Path) -> Program:
    (folder / "picture.ppm").write_bytes(
        b"P6 1000 750 255\n" + random.Random(1).randbytes(1000 * 750 * 3))
    return Program("GraphicsMagick", ("gm", "convert", f"{folder}/picture.ppm", "-resize", "200%",
                                      "-blur", "0x3", "-rotate", "10", "-sharpen", "0x1",
                                      "-resize", "50%", "ppm:-"))


@cache
def make_all(prefix: Path) -> list[Program]:
    folder = prefix / "var/bench"
    folder.mkdir(parents=True, exist_ok=True)
    return [make_page(folder), make_table(folder), make_picture(folder),
            Program("scikit-learn", ("/usr/bin/python3", "-c", BOOSTING))]
