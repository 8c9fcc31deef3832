"""Draw docs/performance.svg from `lanecrypt bench --json` reports: python tools/chart.py GPU CPU ONE_THREAD > SVG."""

import json
import math
import sys
from pathlib import Path
from typing import Any

CASES = {
    "blake3": "BLAKE3",
    "aes-128-ctr": "AES-128-CTR",
    "sha256/55": "SHA-256, 55-byte rows",
    "encrypt": "encrypt (AES-256-GCM)",
    "des-ede3-ecb": "3DES-ECB",
}
COLOURS = "#0b6e4f", "#5aa9c9", "#9a9a9a"
WIDTH, LEFT, TOP, BAR, DECADE, LEAST = 760, 175, 44, 14, 100, 0.01


def position(rate: float) -> float:
    return LEFT + DECADE * math.log10(rate / LEAST)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR - 2}" fill="{colour}"/>'


def draw(gpu: Any, cpu: Any, single: Any) -> str:
    legend = gpu["devices"][0]["name"], f"{cpu['threads']} CPU threads", "Usual library, one thread"
    gpu, cpu, single = ({each["case"]: each for each in report["results"]} for report in (gpu, cpu, single))
    bottom, shapes = TOP + 4 * BAR * len(CASES) - BAR / 2, []
    for i, (name, colour) in enumerate(zip(legend, COLOURS, strict=True)):
        shapes += [bar(LEFT + 160 * i, 12, BAR, colour), text(LEFT + 160 * i + 20, 23, name)]
    for rate in 0.01, 0.1, 1, 10, 100, 1000:
        shapes.append(f'<path d="M{position(rate):.0f} {TOP - 6}V{bottom:.0f}" stroke="#ddd"/>')
        shapes.append(text(position(rate), bottom + 16, f"{rate:,g} GB/s", "middle"))
    for row, (case, label) in enumerate(CASES.items()):
        top, peer = TOP + 4 * BAR * row, max(each["rate"]["bytes_per_second"] for each in single[case]["peers"])
        rates = gpu[case]["call"]["bytes_per_second"] / 1e9, cpu[case]["call"]["bytes_per_second"] / 1e9, peer / 1e9
        shapes.append(text(LEFT - 8, top + 2 * BAR - 4, label, "end"))
        for i, (rate, colour) in enumerate(zip(rates, COLOURS, strict=True)):
            shapes.append(bar(LEFT, top + BAR * i, position(rate) - LEFT, colour))
            shapes.append(text(position(rate) + 5, top + BAR * i + 10, f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 26:.0f}"'
    style = 'font-family="sans-serif" font-size="12" fill="#222">'
    return "\n".join([f"{head} {style}", '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>"])


if __name__ == "__main__":
    print(draw(*(json.loads(Path(name).read_text()) for name in sys.argv[1:])))
