#!/usr/bin/env python3
"""Draws `goldiff --demo` as a PNG. With no arguments it makes the README's picture.

It needs `pip install pyte pillow`, the font DejaVu Sans Mono, and a build of goldiff.
"""
import argparse
import fcntl
import os
import select
import struct
import subprocess
import termios
from pathlib import Path

import pyte
from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).resolve().parent
CELL_WIDTH, CELL_HEIGHT, MARGIN, FONT_SIZE = 12, 24, 16, 20
NAMES = ["black", "red", "green", "brown", "blue", "magenta", "cyan", "white", "brightblack"]
# pyte turns the first indexed colours into these.
INDEXED = ["000000", "cd0000", "00cd00", "cdcd00", "0000ee", "cd00cd", "00cdcd", "e5e5e5", "7f7f7f"]
THEMES = {
    "dark": ("14171c", "d8dee9", ["14171c", "f0717b", "8fc97a", "e6c06c", "6cb0f0", "c792ea", "5fc5d0", "d8dee9", "7d8694"]),
    "light": ("ffffff", "24292f", ["24292f", "cf222e", "1a7f37", "9a6700", "0969da", "8250df", "1b7c83", "6e7781", "6e7781"]),
}


def record(program: str, columns: int, rows: int, keys: str) -> pyte.Screen:
    screen = pyte.Screen(columns, rows)
    stream = pyte.ByteStream(screen)
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm-256color", "LANG": "C.UTF-8"}
    with subprocess.Popen(["setsid", "--ctty", program, "--demo"], stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as child:
        select.select([ours], [], [], 10)
        for key in ["", *keys]:
            os.write(ours, key.encode())
            while select.select([ours], [], [], 0.4)[0]:
                # pyte knows no faint text, so it travels as italics.
                stream.feed(os.read(ours, 1 << 16).replace(b"\x1b[2m", b"\x1b[3m").replace(b"\x1b[22m", b"\x1b[22;23m"))
        child.terminate()
    return screen


def draw(screen: pyte.Screen, theme: str) -> Image.Image:
    paper, ink, palette = THEMES[theme]
    colours = dict(zip(NAMES + INDEXED, palette * 2, strict=True))
    fonts = [ImageFont.truetype(name, FONT_SIZE) for name in ("DejaVuSansMono.ttf", "DejaVuSansMono-Bold.ttf")]
    image = Image.new("RGB", (screen.columns * CELL_WIDTH + 2 * MARGIN, screen.lines * CELL_HEIGHT + 2 * MARGIN), f"#{paper}")
    pen = ImageDraw.Draw(image, "RGBA")
    for row in range(screen.lines):
        for column in range(screen.columns):
            cell, left, top = screen.buffer[row][column], MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
            front = ink if cell.fg == "default" else colours.get(cell.fg, cell.fg)
            back = paper if cell.bg == "default" else colours.get(cell.bg, cell.bg)
            front, back = (back, front) if cell.reverse else (front, back)
            box = (left, top, left + CELL_WIDTH - 1, top + CELL_HEIGHT - 1)
            pen.rectangle(box, f"#{back}")
            pen.text((left, top), cell.data, f"#{front}", fonts[cell.bold])
            if cell.underscore:
                pen.line((left, box[3] - 1, box[2], box[3] - 1), f"#{front}")
            if cell.italics:
                pen.rectangle(box, f"#{back}66")
    return image


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=str(HERE.parent / "target/release/goldiff"))
    parser.add_argument("--size", type=int, nargs=2, default=(120, 32), metavar=("COLUMNS", "ROWS"))
    parser.add_argument("--keys", default="j")
    parser.add_argument("--theme", choices=THEMES, default="dark")
    parser.add_argument("--out", default=HERE / "screen.png")
    given = parser.parse_args()
    draw(record(given.program, given.size[0], given.size[1], given.keys), given.theme).quantize(256).save(given.out, optimize=True)
