"""Continues a prompt with a language model in ONNX, and prints the text as it comes."""

import argparse
import sys

import ingot


def main() -> int:
    parser = argparse.ArgumentParser("ingot-generate", description=__doc__)
    parser.add_argument("model", help="a decoder's file, a folder, or a name on the Hugging Face Hub")
    parser.add_argument("prompt")
    parser.add_argument("--chat", action="store_true", help="put the prompt into the model's chat template")
    parser.add_argument("--variant", default="", help="the end of the files' names, such as q4 for model_q4.onnx")
    parser.add_argument("--device", help="cpu, cuda or cuda:N")
    parser.add_argument("--precision", choices=("as_model", "fp16", "bf16"), default="as_model")
    parser.add_argument("--int4", action="store_true", help="round the weights to 4 bits")
    parser.add_argument("--max-tokens", type=int, default=128)
    parser.add_argument("--temperature", type=float, default=0, help="0, the default, takes the likeliest token")
    parser.add_argument("--top-k", type=int, default=0)
    parser.add_argument("--top-p", type=float, default=1)
    parser.add_argument("--seed", type=int)
    options = vars(parser.parse_args())
    build = {name: options.pop(name) for name in ("model", "variant", "device", "precision")}
    quantisation = ingot.Quantisation(dtype="int4") if options.pop("int4") else None
    try:
        generator = ingot.Generator.load(**build, quantisation=quantisation)
        generator.generate(options.pop("prompt"), **options, on_token=lambda _, text: print(text, end="", flush=True))
    except ingot.Error as error:
        print(f"ingot-generate: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    print()
    return 0
