"""Draws docs/speed.svg from the table of GPU times in docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW = re.compile(r"^\| ([\w-]+[^|]*) \| (\d+) \| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \| [\d.]+x \|", re.MULTILINE)
LEFT, TOP, WIDTH, PITCH = 190, 56, 480, 20
LAYERS = {"torch.compile": "#d5d9de", "Ingot": "#3f8fd2", "Floor": "#12385a"}


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="14" fill="{colour}"/>'


def label(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y + 11}" text-anchor="{anchor}">{text}</text>'


def main() -> None:
    rows = ROW.findall((DOCS / "performance.md").read_text())
    parts = [label(LEFT, 6, "Time on an H100 in FP16, as a share of torch.compile's. Shorter is faster.")]
    for index, (name, colour) in enumerate(reversed(LAYERS.items())):
        parts += [bar(LEFT + 90 * index, 28, 14, colour), label(LEFT + 90 * index + 20, 28, name)]
    for index, (network, batch, floor, ours, peer) in enumerate(rows):
        y, widths = TOP + PITCH * index, [WIDTH * float(time) / float(peer) for time in (peer, ours, floor)]
        parts += [bar(LEFT, y, width, colour) for width, colour in zip(widths, LAYERS.values(), strict=True)]
        parts.append(label(LEFT - 8, y, f"{network.split(',')[0]}, batch {batch}", "end"))
        parts.append(label(LEFT + widths[1] + 5, y, f"{widths[1] / WIDTH:.0%}"))
    size = f'width="{LEFT + WIDTH + 20}" height="{TOP + PITCH * len(rows) + 10}"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">']
    (DOCS / "speed.svg").write_text("\n".join([*lines, f'<rect {size} fill="white"/>', *parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
