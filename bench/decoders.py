"""Times seeded decoders on a GPU with `ingotexec --generate`, beside the time to read their weights and torch.compile.

A case is SIZE:FORM:WEIGHTS:BATCH:PROMPT. With a prompt of 128 it times each of 128 later tokens, and otherwise the
prompt.
"""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import harness
from decoder_models import BLOCK, SIZES, write
from peer import Peer

CASES = (
    "135m:genai:fp16:1:128",
    "1b:genai:fp16:1:128",
    "1b:standard:fp16:1:128",
    "1b:genai:int4:1:128",
    "1b:standard:int4:1:128",
    "8b:genai:fp16:1:128",
    "8b:genai:int4:1:128",
    "1b:genai:fp16:16:128",
    "1b:genai:fp16:1:2048",
)
USUAL_PROMPT, BYTES_PER_MS, FLOPS_PER_MS = 128, 3e9, 798e9


class Case(NamedTuple):
    size: str
    form: str
    weights: str
    batch: int
    prompt: int

    @staticmethod
    def parse(text: str) -> "Case":
        size, form, weights, batch, prompt = text.split(":")
        return Case(size, form, weights, int(batch), int(prompt))

    def floor_ms(self) -> float:
        count = SIZES[self.size].weights_per_token
        if self.prompt != USUAL_PROMPT:
            return 2 * count * self.prompt / FLOPS_PER_MS
        return count * (2 if self.weights == "fp16" else 0.5 + 2 / BLOCK) / BYTES_PER_MS

    def model(self, work: Path) -> Path:
        return work / "decoders" / "-".join(self[:3]) / "model.onnx"

    def shapes(self) -> str:
        """A prompt with no past, within any sizes."""
        other = "attention_mask" if self.form == "genai" else "position_ids"
        ends = {"min": "1x1", "opt": f"1x{self.prompt}", "max": "64x4096"}
        return " ".join(f"--{end}Shapes=input_ids:{shape},{other}:{shape}" for end, shape in ends.items())


def main() -> int:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--cases", nargs="+", type=Case.parse, default=list(map(Case.parse, CASES)))
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    rivals = {
        case: (case.size, case.batch, 1 if case.prompt == USUAL_PROMPT else case.prompt)
        for case in options.cases
        if case.weights == "fp16" and case.size != "8b" and not options.no_peer
    }
    peers = {rival: Peer("peer_decoder.timer", *rival) for rival in set(rivals.values())}
    missing = {case.model(options.work): case for case in options.cases if not case.model(options.work).exists()}
    with ThreadPoolExecutor() as pool:
        for job in [
            pool.submit(write, model.parent, SIZES[case.size], case.form == "genai", case.weights == "int4")
            for model, case in missing.items()
        ]:
            job.result()
    for peer in peers.values():
        peer.wait_until_ready(600)

    harness.print_heading("Decoders", "Case", "Floor, ms", "Ingot, ms", "torch.compile, ms", "Speed-up", "Build, s")
    for case in options.cases:
        is_prompt = case.prompt != USUAL_PROMPT
        flags = [f"--generate={2 if is_prompt else 128}", f"--prompts={case.batch}", f"--promptTokens={case.prompt}"]
        flags += case.shapes().split() if is_prompt else []
        log = harness.run(
            [options.ingotexec, f"--onnx={case.model(options.work)}", *flags, *options.flags], options.timeout
        )
        built, first, later = (
            float(re.findall(f"{words} ([\\d.]+)", log)[0])
            for words in ("built in", "First token:", "Each later token:")
        )
        ours, theirs = first if is_prompt else later, peers[rivals[case]].milliseconds(0.3, 60) if case in rivals else 0
        beside = (f"{theirs:.3f}", f"{theirs / ours:.2f}x") if theirs else "--"
        harness.print_row(":".join(map(str, case)), f"{case.floor_ms():.2f}", f"{ours:.3f}", *beside, f"{built:.0f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
